#include "client/cli/files/csv_reader.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/files/csv_layout.h"
#include "client/cli/messages.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

// What the cells of one column look like, under either decimal mark.
struct Census {
  int64_t numbers = 0;
  // "nan" and "inf", which may be names too.
  int64_t number_words = 0;
  int64_t amounts = 0;
  int64_t words = 0;
  int64_t fractions = 0;
  // The numbers that only one of the marks explains.
  int64_t need_point = 0;
  int64_t need_comma = 0;
  const Row* first_word = nullptr;
  // An integer such as 007.
  const Row* first_padded = nullptr;
  // A number that the two marks read differently, such as 1,234.
  const Row* first_ambiguous = nullptr;

  // A few words among numbers are faults; a few numbers among words are labels.
  bool MostlyNumbers() const {
    return numbers + amounts > 0 ? numbers + amounts >= words : number_words > 0 && words == 0;
  }
  // Postal codes and the like, whose zeros a number would lose.
  bool HoldsCodes() const { return first_padded != nullptr && fractions == 0; }
};

void KeepFirst(const Row*& first, const Row& row) {
  if (first == nullptr) first = &row;
}

void CountCell(const Row& row, absl::string_view text, Census& census) {
  const std::optional<Number> point = ParseNumber(text, DecimalMark::kPoint);
  const bool has_mark = text.find_first_of(".,' ") != absl::string_view::npos;
  const std::optional<Number> comma = has_mark ? ParseNumber(text, DecimalMark::kComma) : point;
  const std::optional<Number>& number = point ? point : comma;
  if (!number) {
    ++(IsAmount(text) ? census.amounts : census.words);
    KeepFirst(census.first_word, row);
    return;
  }
  if (absl::ascii_isalpha(text.back())) {
    ++census.number_words;
    return;
  }
  ++census.numbers;
  if (!comma) ++census.need_point;
  if (!point) ++census.need_comma;
  if (point && comma && point->kind != comma->kind) KeepFirst(census.first_ambiguous, row);
  if (number->kind == Number::Kind::kFloat) {
    ++census.fractions;
  } else if (text.size() > 1 && text.front() == '0') {
    KeepFirst(census.first_padded, row);
  }
}

// Letter case and the gaps between words do not tell names apart.
std::string Folded(absl::string_view name) {
  std::string folded = absl::AsciiStrToLower(name);
  std::erase_if(folded, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return folded;
}

class ColumnReader {
 public:
  ColumnReader(CsvLayout layout, std::vector<std::string>* notes)
      : layout_(std::move(layout)), notes_(notes), censuses_(layout_.names.size()) {
    for (const Row& row : layout_.rows) {
      for (size_t column = 0; column < width(); ++column) {
        const absl::string_view text = row.cells[column].Trimmed();
        if (!IsMissing(text)) CountCell(row, text, censuses_[column]);
      }
    }
  }

  absl::StatusOr<Table> Read(const CsvOptions& options) {
    ASSIGN_OR_RETURN(const std::vector<size_t> numeric,
                     options.columns.empty() ? FindNumericColumns() : Select(options.columns));
    ASSIGN_OR_RETURN(const DecimalMark mark,
                     options.decimal_mark ? *options.decimal_mark : FindDecimalMark(numeric));

    std::vector<bool> is_numeric(width());
    for (const size_t column : numeric) is_numeric[column] = true;
    Table table{.has_header = layout_.has_header, .rows = std::ssize(layout_.rows)};
    // The numeric columns fill their places in the order in which they were asked for.
    auto next = numeric.begin();
    for (size_t column = 0; column < width(); ++column) {
      if (is_numeric[column]) {
        ASSIGN_OR_RETURN(Tensor numbers, ReadNumbers(*next, mark));
        table.columns.push_back({layout_.names[*next++], std::move(numbers)});
      } else if (IsText(column)) {
        table.columns.push_back({layout_.names[column], ReadText(column)});
      }
    }
    return table;
  }

 private:
  size_t width() const { return layout_.names.size(); }

  bool IsText(size_t column) const {
    const Census& census = censuses_[column];
    return !census.MostlyNumbers() || census.HoldsCodes() || census.amounts > census.numbers;
  }

  std::string Locate(const Row& row, size_t column) const {
    return absl::StrCat("line ", row.line, ", column ", Quoted(layout_.names[column]), ": ",
                        Quoted(row.cells[column].Text()));
  }

  absl::StatusOr<std::vector<size_t>> FindNumericColumns() const {
    std::vector<size_t> numeric;
    for (size_t column = 0; column < width(); ++column) {
      const Census& census = censuses_[column];
      if (census.MostlyNumbers() && census.HoldsCodes()) {
        notes_->push_back(absl::StrCat(Locate(*census.first_padded, column),
                                       " starts with a zero, so the column is taken as text; "
                                       "--column reads it as numbers"));
      } else if (census.MostlyNumbers() || layout_.rows.empty()) {
        numeric.push_back(column);
      } else if (census.numbers > 0) {
        notes_->push_back(absl::StrCat(Locate(*census.first_word, column),
                                       " is not a number, nor is most of the column, so it is "
                                       "taken as text"));
      }
    }
    if (!numeric.empty()) return numeric;
    return BadInput("no column holds numbers; line ", layout_.rows.front().line, " starts with ",
                    Quoted(layout_.rows.front().cells.front().Text()));
  }

  absl::StatusOr<size_t> FindColumn(const std::string& name) const {
    std::vector<size_t> exact;
    std::vector<size_t> close;
    for (size_t column = 0; column < width(); ++column) {
      if (layout_.names[column] == name) exact.push_back(column);
      if (Folded(layout_.names[column]) == Folded(name)) close.push_back(column);
    }
    const std::vector<size_t>& matches = exact.empty() ? close : exact;
    if (matches.size() == 1) return matches.front();
    if (matches.size() > 1) {
      return BadInput("columns ", matches[0] + 1, " and ", matches[1] + 1, " are both named ",
                      Quoted(name), "; give --column the position");
    }
    if (size_t position = 0; absl::SimpleAtoi(name, &position) && position - 1 < width()) {
      return position - 1;
    }
    return BadInput("no column is named ", Quoted(name), "; there are ",
                    absl::StrJoin(layout_.names, ", ", [](std::string* out, const auto& known) {
                      *out += Quoted(known);
                    }));
  }

  absl::StatusOr<std::vector<size_t>> Select(const std::vector<std::string>& names) const {
    std::vector<size_t> selected;
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const size_t column, FindColumn(name));
      if (std::ranges::count(selected, column) == 0) selected.push_back(column);
    }
    return selected;
  }

  // One mark holds for the whole file, so any numeric column can vouch for the others.
  absl::StatusOr<DecimalMark> FindDecimalMark(const std::vector<size_t>& numeric) const {
    int64_t need_point = 0;
    int64_t need_comma = 0;
    for (const Census& census : censuses_) {
      if (!census.MostlyNumbers()) continue;
      need_point += census.need_point;
      need_comma += census.need_comma;
    }
    if (need_comma > need_point) return DecimalMark::kComma;
    if (need_point > 0) return DecimalMark::kPoint;
    for (const size_t column : numeric) {
      const Row* row = censuses_[column].first_ambiguous;
      // 1.234 is in doubt only beside semicolons, which go with decimal commas.
      if (row != nullptr &&
          (layout_.separator == ';' || absl::StrContains(row->cells[column].raw, ","))) {
        return BadInput(Locate(*row, column),
                        " may have decimals or thousands; pass --decimal point or --decimal comma");
      }
    }
    return DecimalMark::kPoint;
  }

  absl::Status NotANumber(const Row& row, size_t column) const {
    const absl::string_view text = row.cells[column].Trimmed();
    absl::string_view remedy = "correct it, or empty the cell if the value is missing";
    if (ParseNumber(text, DecimalMark::kPoint) || ParseNumber(text, DecimalMark::kComma)) {
      remedy = "it disagrees with the file's decimal mark, which --decimal sets";
    } else if (IsAmount(text) && !layout_.has_header && &row == &layout_.rows.front()) {
      remedy = "write it with no unit or brackets or, if it names the column, pass --header yes";
    } else if (IsAmount(text)) {
      remedy = "write it with no unit or brackets, and any sign in front";
    } else if (row.line - layout_.rows.front().line < 10 && !IsText(column)) {
      remedy = "correct it or, if the table starts elsewhere, pass --skip-lines or --header";
    }
    return BadInput(Locate(row, column), " is not a number; ", remedy,
                    width() > 1 ? ", or choose other columns with --column" : "");
  }

  absl::StatusOr<Tensor> ReadNumbers(size_t column, DecimalMark mark) const {
    std::vector<Number> numbers;
    numbers.reserve(layout_.rows.size());
    const Row* first_inexact = nullptr;
    for (const Row& row : layout_.rows) {
      const absl::string_view text = row.cells[column].Trimmed();
      const std::optional<Number> number =
          IsMissing(text) ? Number::Of(std::numeric_limits<double>::quiet_NaN())
                          : ParseNumber(text, mark);
      if (!number) return NotANumber(row, column);
      if (number->kind == Number::Kind::kHuge && censuses_[column].fractions == 0) {
        return BadInput(Locate(row, column),
                        " does not fit in 64 bits; write it with a decimal point to have it "
                        "rounded, or choose other columns with --column");
      }
      if (!number->RealIsExact()) KeepFirst(first_inexact, row);
      numbers.push_back(*number);
    }
    absl::StatusOr<Tensor> tensor = Pack(numbers);
    if (!tensor.ok()) {
      return Within(absl::StrCat("column ", Quoted(layout_.names[column])), tensor.status());
    }
    if (IsFloat(tensor->dtype()) && censuses_[column].fractions == 0 && first_inexact != nullptr) {
      return BadInput(Locate(*first_inexact, column),
                      " would be rounded, as missing or infinite values make the column f64; "
                      "fill them in");
    }
    return tensor;
  }

  TextCells ReadText(size_t column) const {
    TextCells cells;
    cells.reserve(layout_.rows.size());
    for (const Row& row : layout_.rows) cells.push_back(row.cells[column].Text());
    return cells;
  }

  const CsvLayout layout_;
  std::vector<std::string>* notes_;
  std::vector<Census> censuses_;
};

}  // namespace

absl::StatusOr<Table> ReadCsv(absl::string_view text, const CsvOptions& options,
                              std::vector<std::string>* notes) {
  ASSIGN_OR_RETURN(CsvLayout layout, FindLayout(text, options, notes));
  return ColumnReader(std::move(layout), notes).Read(options);
}

}  // namespace upsweep::cli
