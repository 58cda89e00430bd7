#include "client/cli/files/csv_layout.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <set>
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

std::optional<Number> NumberIn(const Cell& cell) {
  const std::optional<Number> number = ParseNumber(cell.Trimmed(), DecimalMark::kPoint);
  return number ? number : ParseNumber(cell.Trimmed(), DecimalMark::kComma);
}

bool IsNumber(const Cell& cell) { return NumberIn(cell).has_value(); }

// Text that could be a name or a label: neither a value, however written, nor a stand-in for one.
bool IsWord(const Cell& cell) {
  constexpr std::array<absl::string_view, 10> kStandIns = {
      "-", "--", "?", ".", "None", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"};
  absl::string_view text = cell.Trimmed();
  if (IsMissing(text) || IsNumber(cell) || std::ranges::count(kStandIns, text) > 0) return false;
  text.remove_prefix(std::min(text.find_first_not_of("<>=~+"), text.size()));
  return !IsAmount(text);
}

bool HasNumber(const Row& row) { return std::ranges::any_of(row.cells, IsNumber); }

// A row that starts with #N/A is data.
bool IsComment(const Row& row) {
  return !row.cells.empty() && absl::StartsWith(row.cells.front().raw, "#") &&
         IsWord(row.cells.front());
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

// For each column, whether numbers outnumber words in it.
std::vector<bool> FindNumericColumns(std::span<const Row> rows, size_t width) {
  std::vector<int64_t> lead(width);
  for (const Row& row : rows) {
    if (!Fits(row, width)) continue;
    for (size_t i = 0; i < width; ++i) {
      if (IsNumber(row.cells[i])) ++lead[i];
      if (IsWord(row.cells[i])) --lead[i];
    }
  }
  std::vector<bool> numeric(width);
  for (size_t i = 0; i < width; ++i) numeric[i] = lead[i] > 0;
  return numeric;
}

// A year, a month or a day: 2020, 202001, 20200131.
bool IsPeriod(const Number& number) {
  if (number.kind != Number::Kind::kSigned) return false;
  const auto is_year = [](uint64_t n) { return n >= 1800 && n <= 2100; };
  const auto is_month = [&](uint64_t n) { return is_year(n / 100) && (n % 100) - 1 < 12; };
  const uint64_t n = number.bits;
  return is_year(n) || is_month(n) || (is_month(n / 100) && (n % 100) - 1 < 31);
}

// The numbers of a table's first row, beside those under them.
struct Contrast {
  std::vector<Number> top;
  std::vector<Number> below;
  // The row has a label, or the empty corner above a column of labels.
  bool labelled = false;
  bool word_above_numbers = false;
};

Contrast ContrastFirstRow(std::span<const Row> rows, size_t width) {
  const std::vector<Cell>& first = rows.front().cells;
  const std::vector<bool> numeric = FindNumericColumns(rows.subspan(1), width);
  Contrast contrast{.labelled = first.front().Trimmed().empty()};
  for (size_t i = 0; i < width; ++i) {
    const std::optional<Number> top = NumberIn(first[i]);
    if (!top) {
      const bool is_word = IsWord(first[i]);
      contrast.labelled = contrast.labelled || is_word || !numeric[i];
      contrast.word_above_numbers = contrast.word_above_numbers || (is_word && numeric[i]);
      continue;
    }
    contrast.top.push_back(*top);
    for (const Row& row : rows.subspan(1)) {
      if (!Fits(row, width)) continue;
      if (const auto number = NumberIn(row.cells[i])) contrast.below.push_back(*number);
    }
  }
  return contrast;
}

// Whether the numbers are integers that rise by one, or fall by one.
bool IsCount(std::span<const Number> numbers) {
  if (numbers.size() < 2) return false;
  const double step = numbers[1].real - numbers[0].real;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i].kind != Number::Kind::kSigned) return false;
    if (i > 0 && numbers[i].real - numbers[i - 1].real != step) return false;
  }
  return std::abs(step) == 1;
}

bool AreDistinctPeriods(std::span<const Number> numbers) {
  std::set<uint64_t> seen;
  return std::ranges::all_of(numbers, [&](const Number& number) {
    return IsPeriod(number) && seen.insert(number.bits).second;
  });
}

// How far a first row that holds numbers looks like the columns' names.
enum class Doubt : uint8_t { kNone, kSlight, kStrong };

Doubt DoubtAbout(const Contrast& contrast) {
  const auto& [top, below, labelled, word_above_numbers] = contrast;
  if (word_above_numbers) return Doubt::kStrong;
  if (below.empty()) return Doubt::kNone;
  if (AreDistinctPeriods(top)) {
    if (top.size() > 1) return Doubt::kStrong;
    if (!std::ranges::all_of(below, IsPeriod)) {
      const double period = top.front().real;
      const bool blends_in = std::ranges::any_of(below, [period](const Number& number) {
        return number.real >= period / 2 && number.real <= period * 2;
      });
      return blends_in && !labelled ? Doubt::kSlight : Doubt::kStrong;
    }
  }
  // Months or weeks, or the 0, 1, 2 that pandas writes above columns that have no names.
  if (IsCount(top)) {
    const bool fractions_below = std::ranges::all_of(
        below, [](const Number& number) { return number.kind == Number::Kind::kFloat; });
    if (labelled || fractions_below) return Doubt::kStrong;
    if (top.size() > 2 || top.front().real == 0) return Doubt::kSlight;
  }
  return labelled ? Doubt::kSlight : Doubt::kNone;
}

// Which of the rows above the first numbers is the header. It is the first to name every column,
// so that a faulty row below it is reported, and never mistaken for the header under a title.
// A row is a header only if it has a word above numbers: otherwise it is data with values missing.
std::optional<size_t> FindHeaderAmong(std::span<const Row> above, std::span<const Row> data,
                                      size_t width) {
  std::vector<bool> numeric = FindNumericColumns(data, width);
  if (std::ranges::count(numeric, true) == 0) numeric.flip();
  const auto is_blank = [](const Cell& cell) { return cell.Trimmed().empty(); };
  std::optional<size_t> found;
  for (size_t i = 0; i < above.size(); ++i) {
    const Row& row = above[i];
    if (!Fits(row, width) || row.FilledWidth() == 0) continue;
    const bool is_last = std::ranges::all_of(
        above.subspan(i + 1), [](const Row& later) { return later.FilledWidth() == 0; });
    // In a single column a title is as wide as the header, but an empty row sets it apart.
    if (!is_last && (IsComment(row) || (width == 1 && above[i + 1].FilledWidth() == 0))) continue;
    for (size_t column = 0; column < width; ++column) {
      if (numeric[column] && IsWord(row.cells[column])) found = i;
    }
    // The first column, which holds the rows' labels, often has no name.
    if (found == i && std::ranges::none_of(std::span(row.cells).subspan(1, width - 1), is_blank)) {
      break;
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
                                std::optional<bool> has_header, std::vector<std::string>* notes) {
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
  const std::span<const Row> sample = rows.subspan(data, std::min(rows.size() - data, kSampleRows));
  if (const auto header = FindHeaderAmong(rows.first(data), sample, width)) {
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
  if (first_data == nullptr) return Start{std::nullopt, body};

  const Doubt doubt = DoubtAbout(ContrastFirstRow(sample, width));
  if (doubt == Doubt::kStrong) {
    const int64_t line = first_data->line;
    const bool has_rows_above =
        std::ranges::any_of(rows.first(data), [](const Row& row) { return !row.cells.empty(); });
    return BadInput("line ", line, " may be the columns' names or their first numbers; pass ",
                    has_rows_above ? absl::StrCat("--skip-lines ", line - 1, " and ") : "",
                    "--header yes or --header no");
  }
  if (doubt == Doubt::kSlight || (body < data && std::ranges::any_of(rows[body].cells, IsWord))) {
    notes->push_back(absl::StrCat("line ", rows[body].line,
                                  " is read as data; if it names the columns, pass --header yes"));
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

  ASSIGN_OR_RETURN(const Start start, FindStart(rows, width, options.has_header, notes));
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
