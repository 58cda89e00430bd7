// Reduces a line of any length to the points that show at a chart's resolution.

#ifndef UPSWEEP_CLIENT_CLI_DISPLAY_SKETCH_H_
#define UPSWEEP_CLIENT_CLI_DISPLAY_SKETCH_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "client/cli/display/chart.h"

namespace upsweep::cli {

// It cuts the line into even stretches, and keeps the first, last, lowest and highest value of
// each, so no spike is lost. A stretch with no finite value leaves a gap.
class Sketch {
 public:
  // Takes the value at the next position.
  void Add(double value);

  std::vector<Point> Points() const;

 private:
  struct Stretch {
    void Add(const Point& point);
    // By position.
    std::vector<Point> Points() const;

    // Of the finite values.
    std::optional<Point> first, last, lowest, highest;
    std::optional<Point> gap;
  };

  int64_t count_ = 0;
  // The stretches are 2^shift_ long.
  int shift_ = 0;
  std::vector<Stretch> stretches_;
};

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_DISPLAY_SKETCH_H_
