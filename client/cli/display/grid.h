// Rows and columns, cut down to fit a terminal.

#ifndef UPSWEEP_CLIENT_CLI_DISPLAY_GRID_H_
#define UPSWEEP_CLIENT_CLI_DISPLAY_GRID_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace upsweep::cli {

struct Grid {
  // Only cells so near to an end, both down and across, are ever asked for.
  static constexpr int64_t kReach = 20;

  int64_t rows = 0;
  int64_t columns = 0;
  // Empty for no header.
  std::vector<std::string> names;
  // Which columns hold text, and so are aligned left. Empty for none.
  std::vector<bool> is_text;
  // Any text is safe to return.
  std::function<std::string(int64_t row, int64_t column)> cell;
  // Says how large the whole is, if a part is left out.
  std::string summary;
};

// Leaves out rows and columns from the middle.
std::string DrawGrid(const Grid& grid, int width);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_DISPLAY_GRID_H_
