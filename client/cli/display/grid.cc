#include "client/cli/display/grid.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/display/text.h"

namespace upsweep::cli {
namespace {

constexpr int kMaxCellWidth = 24;
constexpr absl::string_view kSpacing = "  ";
// In a list of positions, stands for those left out.
constexpr int64_t kGap = -1;

// All `count` positions if there are no more than `most`, or else `kept` from the two ends.
std::vector<int64_t> Positions(int64_t count, int64_t most, int64_t kept) {
  if (count <= most) kept = count;
  std::vector<int64_t> positions;
  positions.reserve(kept + 1);
  for (int64_t i = 0; i < (kept + 1) / 2; ++i) positions.push_back(i);
  if (kept < count) positions.push_back(kGap);
  for (int64_t i = count - (kept / 2); i < count; ++i) positions.push_back(i);
  return positions;
}

void AppendColumn(const std::vector<std::string>& cells, bool left,
                  std::vector<std::string>& lines) {
  int width = 0;
  for (const std::string& cell : cells) width = std::max(width, Width(cell));
  for (size_t i = 0; i < cells.size(); ++i) {
    absl::StrAppend(&lines[i], left ? AlignedLeft(cells[i], width) : AlignedRight(cells[i], width),
                    kSpacing);
  }
}

std::vector<std::string> Lines(const Grid& grid, const std::vector<int64_t>& rows,
                               const std::vector<int64_t>& columns) {
  const size_t header = grid.names.empty() ? 0 : 1;
  std::vector<std::string> lines(header + rows.size());
  if (std::ranges::count(rows, kGap) > 0) {
    std::vector<std::string> cells(header);
    for (const int64_t row : rows) cells.push_back(row == kGap ? "" : "[" + Grouped(row) + "]");
    AppendColumn(cells, false, lines);
  }
  for (const int64_t column : columns) {
    std::vector<std::string> cells(lines.size(), "\u2026");
    if (column != kGap && header > 0) cells[0] = Printable(grid.names[column], kMaxCellWidth);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (column == kGap || rows[i] == kGap) continue;
      cells[header + i] = Printable(grid.cell(rows[i], column), kMaxCellWidth);
    }
    AppendColumn(cells, column != kGap && !grid.is_text.empty() && grid.is_text[column], lines);
  }
  return lines;
}

}  // namespace

std::string DrawGrid(const Grid& grid, int width) {
  const std::vector<int64_t> rows = Positions(grid.rows, 2 * Grid::kReach, Grid::kReach);
  int64_t kept = std::min(grid.columns, 2 * Grid::kReach);
  std::vector<std::string> lines = Lines(grid, rows, Positions(grid.columns, kept, kept));
  while (kept > 1 && !lines.empty() && Width(lines.front()) > width + Width(kSpacing)) {
    --kept;
    lines = Lines(grid, rows, Positions(grid.columns, kept, kept));
  }

  std::string text;
  for (const std::string& line : lines) {
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  if (grid.rows == 0) {
    absl::StrAppend(&text, grid.summary, ".\n");
  } else if (std::ssize(rows) < grid.rows || kept < grid.columns) {
    absl::StrAppend(&text, grid.summary, ". For all of it, use -o FILE or a pipe.\n");
  }
  return text;
}

}  // namespace upsweep::cli
