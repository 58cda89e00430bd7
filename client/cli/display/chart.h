// Draws charts as SVG.

#ifndef UPSWEEP_CLIENT_CLI_DISPLAY_CHART_H_
#define UPSWEEP_CLIENT_CLI_DISPLAY_CHART_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace upsweep::cli {

// So many series of a panel have colours of their own.
inline constexpr size_t kMaxSeries = 8;

// One that is not finite, or not positive on a logarithmic axis, leaves a gap.
struct Point {
  double x = 0;
  double y = 0;
};

struct Series {
  // For the legend, which leaves out a series with no name.
  std::string name;
  // Joined in this order.
  std::vector<Point> points;
};

struct Tick {
  double value = 0;
  std::string label;
};

struct Axis {
  std::string title;
  bool log = false;
  bool from_zero = false;
  // Keeps ticks off fractions.
  bool integers = false;
  // By default, round numbers.
  std::vector<Tick> ticks;
};

struct Panel {
  enum class Style : uint8_t {
    kLines,
    kMarkedLines,
    // Fills each outline, which starts and ends at y = 0.
    kAreas,
  };

  Axis x;
  Axis y;
  Style style = Style::kLines;
  std::vector<Series> series;
};

// The panels, one above the other. Any text is safe to pass.
std::string RenderSvg(absl::string_view title, std::span<const Panel> panels);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_DISPLAY_CHART_H_
