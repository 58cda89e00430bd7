#include "client/cli/csv_layout.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/messages.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

// Enough to get past any title and see the table's form.
constexpr size_t kSampleRows = 200;

bool IsNumber(const Cell& cell) {
  return ParseNumber(cell.Trimmed(), DecimalMark::kPoint) ||
         ParseNumber(cell.Trimmed(), DecimalMark::kComma);
}

bool IsWord(const Cell& cell) { return !cell.Trimmed().empty() && !IsNumber(cell); }

bool HasNumber(const Row& row) { return std::ranges::any_of(row.cells, IsNumber); }

bool IsComment(const Row& row) {
  return !row.cells.empty() && absl::StartsWith(row.cells.front().raw, "#");
}

bool Fits(const Row& row, size_t width) {
  return row.cells.size() >= width && row.FilledWidth() <= width;
}

absl::Status Ragged(const Row& row, size_t width) {
  return BadInput("line ", row.line, ", which starts with ", Quoted(row.cells.front().raw),
                  ", has ", row.cells.size(), row.cells.size() == 1 ? " cell" : " cells",
                  ", but the table's rows have ", width);
}

// How well a separator suits a file.
struct Trial {
  bool splits = false;
  bool splits_last_row = false;
  int64_t numbers = 0;
};

Trial TrySeparator(absl::string_view text, char separator) {
  const absl::StatusOr<std::vector<Row>> rows = Tokenize(text, separator, kSampleRows);
  // If no separator does better, reading with this one reports the fault.
  if (!rows.ok()) return {.splits = true};
  Trial trial;
  for (const Row& row : *rows) {
    if (row.cells.empty() || IsComment(row)) continue;
    trial.splits_last_row = row.cells.size() > 1;
    trial.splits = trial.splits || trial.splits_last_row;
    trial.numbers += std::ranges::count_if(row.cells, IsNumber);
  }
  return trial;
}

// The separator that lays the most numbers bare. The comma loses a tie, being a decimal mark too.
char FindSeparator(absl::string_view text) {
  char best = ',';
  int64_t most = -1;
  for (const char separator : {'\t', ';', '|', ','}) {
    const Trial trial = TrySeparator(text, separator);
    if (trial.splits && trial.numbers > most) {
      best = separator;
      most = trial.numbers;
    }
  }
  if (most >= 0) return best;
  // A single column may have spaces in its name, as in "Sales 2020".
  const Trial spaces = TrySeparator(text, ' ');
  return spaces.splits_last_row && spaces.numbers > TrySeparator(text, ',').numbers ? ' ' : ',';
}

// The usual width of the rows that hold numbers, less the columns that trailing separators make.
size_t FindWidth(std::span<const Row> rows) {
  const std::span<const Row> sample = rows.first(std::min(rows.size(), kSampleRows));
  const auto is_data = [](const Row& row) { return !IsComment(row) && HasNumber(row); };
  const bool any_data = std::ranges::any_of(sample, is_data);
  std::map<size_t, int64_t> votes;
  for (const Row& row : sample) {
    if (any_data ? is_data(row) : row.FilledWidth() > 0) ++votes[row.cells.size()];
  }
  size_t usual = 0;
  int64_t most = 0;
  for (const auto& [size, count] : votes) {
    if (count < most) continue;
    usual = size;
    most = count;
  }
  size_t width = 0;
  for (const Row& row : rows) {
    if (row.cells.size() >= usual && row.FilledWidth() <= usual) {
      width = std::max(width, row.FilledWidth());
    }
  }
  return width;
}

// Whether the numbers of a first row may well be names: years in order, or the 0, 1, 2 that
// pandas writes above columns that have none.
bool MayBeNames(const Row& first, const Row& second) {
  std::vector<double> values;
  bool fractions_below = true;
  for (size_t i = 0; i < std::min(first.cells.size(), second.cells.size()); ++i) {
    const auto number = ParseNumber(first.cells[i].Trimmed(), DecimalMark::kPoint);
    if (!number) continue;
    if (number->kind != Number::Kind::kSigned) return false;
    values.push_back(number->real);
    fractions_below = fractions_below && absl::StrContains(second.cells[i].raw, ".");
  }
  if (values.size() < 2 ||
      std::ranges::adjacent_find(values, std::greater_equal()) != values.end()) {
    return false;
  }
  if (values.front() >= 1900 && values.back() <= 2100) return true;
  return values.front() == 0 && values.back() == static_cast<double>(values.size() - 1) &&
         (fractions_below || first.cells.front().raw.empty());
}

// Which of the rows above the first numbers is the header. It is the first to name every column,
// so that a faulty row below it is reported, and never mistaken for the header under a title.
std::optional<size_t> FindHeaderAmong(std::span<const Row> above, const Row* first_data,
                                      size_t width) {
  const auto is_blank = [](const Cell& cell) { return cell.Trimmed().empty(); };
  std::optional<size_t> found;
  for (size_t i = 0; i < above.size(); ++i) {
    const Row& row = above[i];
    if (!Fits(row, width) || row.FilledWidth() == 0) continue;
    const bool is_last = std::ranges::all_of(
        above.subspan(i + 1), [](const Row& later) { return later.FilledWidth() == 0; });
    // In a single column a title is as wide as the header, but an empty row sets it apart.
    if (!is_last && (IsComment(row) || (width == 1 && above[i + 1].FilledWidth() == 0))) continue;
    // The first column, which holds the rows' labels, often has no name.
    if (std::ranges::none_of(std::span(row.cells).subspan(1, width - 1), is_blank)) return i;
    for (size_t column = 0; column < width; ++column) {
      const bool heads_numbers = first_data == nullptr || IsNumber(first_data->cells[column]);
      if (heads_numbers && IsWord(row.cells[column])) found = i;
    }
  }
  return found;
}

struct Start {
  std::optional<size_t> header;
  // The first row after the title, the comments and the header.
  size_t body = 0;
};

absl::StatusOr<Start> FindStart(std::span<const Row> rows, size_t width,
                                std::optional<bool> has_header) {
  const auto first_where = [&](auto predicate) -> size_t {
    return std::ranges::find_if(rows, predicate) - rows.begin();
  };
  if (has_header.has_value()) {
    const size_t first = first_where([](const Row& row) { return !row.cells.empty(); });
    return *has_header ? Start{first, first + 1} : Start{std::nullopt, first};
  }
  const size_t data = first_where([&](const Row& row) {
    return Fits(row, width) && HasNumber(row) && !absl::StartsWith(row.cells.front().raw, "# ");
  });
  const Row* first_data = data < rows.size() ? &rows[data] : nullptr;
  if (const auto header = FindHeaderAmong(rows.first(data), first_data, width)) {
    return Start{header, *header + 1};
  }

  const size_t body = first_where([&](const Row& row) {
    return &row == first_data || (!row.cells.empty() && !IsComment(row));
  });
  if (body < data && !Fits(rows[body], width)) {
    return BadInput(Ragged(rows[body], width).message(), "; if it is a title, pass --skip-lines ",
                    rows[body].line,
                    ", and if the commas below it are part of the numbers, --separator semicolon");
  }
  if (data + 1 < rows.size() && MayBeNames(rows[data], rows[data + 1])) {
    return BadInput("line ", rows[data].line,
                    " may be the columns' names or their first numbers; pass --header yes or "
                    "--header no");
  }
  return Start{std::nullopt, body};
}

bool IsTotalRow(const Row& row) {
  return std::ranges::any_of(row.cells, [](const Cell& cell) {
    const absl::string_view label = absl::StripSuffix(cell.Trimmed(), ":");
    return absl::EqualsIgnoreCase(label, "total") || absl::EqualsIgnoreCase(label, "totals") ||
           absl::EqualsIgnoreCase(label, "grand total");
  });
}

// Leaves the rows that hold data.
void DropFillerRows(std::vector<Row>& rows, size_t width, std::vector<std::string>* notes) {
  const auto is_empty = [](const Row& row) { return row.FilledWidth() == 0; };
  // A lone "" is how a missing value is written in a single column.
  while (!rows.empty() && is_empty(rows.back()) && rows.back().cells.size() != 1) rows.pop_back();

  const auto first = std::ranges::find_if_not(rows, is_empty);
  if (first != rows.end() && std::ranges::any_of(first->cells, IsWord)) {
    // A real row would have its label, even with every number missing.
    std::erase_if(rows, is_empty);
  }
  const auto is_blank = [](const Row& row) { return row.cells.empty(); };
  if (const auto blank = std::ranges::find_if(rows, is_blank); blank != rows.end() && width == 1) {
    notes->push_back(absl::StrCat("blank lines are skipped, the first being line ", blank->line,
                                  "; write nan for a missing value"));
  }
  std::erase_if(rows, is_blank);

  if (width > 1 && rows.size() > 1 && IsTotalRow(rows.back()) &&
      std::ranges::count_if(rows, IsTotalRow) == 1) {
    notes->push_back(absl::StrCat("line ", rows.back().line, " is left out as a row of totals"));
    rows.pop_back();
  }
}

}  // namespace

absl::StatusOr<CsvLayout> FindLayout(absl::string_view text, const CsvOptions& options,
                                     std::vector<std::string>* notes) {
  absl::ConsumePrefix(&text, "\xef\xbb\xbf");
  int64_t line = 1;
  for (; line <= options.skip_lines && !text.empty(); ++line) TakeLine(text);
  std::optional<char> separator = options.separator;
  // Excel's way of naming the separator.
  if (absl::StartsWith(text, "sep=")) {
    const absl::string_view hint = TakeLine(text);
    if (!separator && hint.size() > 4) separator = hint[4];
    ++line;
  }

  CsvLayout layout{.separator = separator ? *separator : FindSeparator(text)};
  std::vector<Row>& rows = layout.rows;
  ASSIGN_OR_RETURN(rows, Tokenize(text, layout.separator, SIZE_MAX, line));
  const size_t width = FindWidth(rows);
  if (width == 0) return BadInput("it is empty");

  ASSIGN_OR_RETURN(const Start start, FindStart(rows, width, options.has_header));
  layout.has_header = start.header.has_value();
  if (start.header) {
    const Row& header = rows[*start.header];
    if (!Fits(header, width)) return Ragged(header, width);
    for (size_t i = 0; i < width; ++i) layout.names.push_back(header.cells[i].Text());
    // numpy.savetxt writes its header as a comment.
    if (absl::StartsWith(layout.names.front(), "# ")) layout.names.front().erase(0, 2);
    if (std::ranges::any_of(std::span(rows).first(*start.header), [](const Row& row) {
          return row.FilledWidth() > 0 && !IsComment(row);
        })) {
      notes->push_back(
          absl::StrCat("line ", header.line, " is read as the header; what is above is left out"));
    }
  } else {
    for (size_t i = 1; i <= width; ++i) layout.names.push_back(absl::StrCat(i));
  }

  rows.erase(rows.begin(), rows.begin() + static_cast<std::ptrdiff_t>(start.body));
  DropFillerRows(rows, width, notes);
  for (const Row& row : rows) {
    if (!Fits(row, width)) return Ragged(row, width);
  }
  return layout;
}

}  // namespace upsweep::cli
