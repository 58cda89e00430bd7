#include "client/cli/files/csv_tokenizer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/cli/messages.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

class Tokenizer {
 public:
  Tokenizer(absl::string_view text, char separator, int64_t first_line)
      : rest_(text), separator_(separator), line_(first_line) {}

  bool AtEnd() const { return rest_.empty(); }

  absl::StatusOr<Row> NextRow(size_t expected_width) {
    Row row{.line = line_};
    row.cells.reserve(expected_width);
    SkipSpaces(rest_);
    bool more = !AtLineEnd(rest_);
    while (more) {
      ASSIGN_OR_RETURN(const Cell cell, NextCell());
      row.cells.push_back(cell);
      if (separator_ == ' ') SkipSpaces(rest_);
      more = !AtLineEnd(rest_);
      if (more && separator_ != ' ') rest_.remove_prefix(1);
    }
    TakeLine(rest_);
    ++line_;
    return row;
  }

 private:
  static bool AtLineEnd(absl::string_view text) {
    return text.empty() || text.front() == '\n' || text.front() == '\r';
  }

  bool AtCellEnd(absl::string_view text) const {
    return AtLineEnd(text) || text.front() == separator_;
  }

  void SkipSpaces(absl::string_view& text) const {
    while (absl::StartsWith(text, " ") || (separator_ != '\t' && absl::StartsWith(text, "\t"))) {
      text.remove_prefix(1);
    }
  }

  absl::StatusOr<Cell> NextCell() {
    SkipSpaces(rest_);
    if (!absl::StartsWith(rest_, "\"")) return NextBareCell();

    size_t close = rest_.find('"', 1);
    while (close != absl::string_view::npos && rest_.substr(close, 2) == "\"\"") {
      close = rest_.find('"', close + 2);
    }
    if (close == absl::string_view::npos) {
      return BadInput("line ", line_, ": a quote opens and is never closed");
    }
    absl::string_view after = rest_.substr(close + 1);
    if (separator_ != ' ') SkipSpaces(after);
    // Quotes around only a part of the cell are ordinary characters.
    if (!AtCellEnd(after)) return NextBareCell();

    const Cell cell{.raw = rest_.substr(1, close - 1), .quoted = true};
    for (size_t i = 1; i < close; ++i) {
      if (rest_[i] == '\n' || (rest_[i] == '\r' && rest_[i + 1] != '\n')) ++line_;
    }
    rest_ = after;
    return cell;
  }

  Cell NextBareCell() {
    const absl::string_view start = rest_;
    while (!AtCellEnd(rest_)) rest_.remove_prefix(1);
    return {absl::StripTrailingAsciiWhitespace(start.substr(0, start.size() - rest_.size()))};
  }

  absl::string_view rest_;
  char separator_;
  int64_t line_;
};

}  // namespace

std::string Cell::Text() const {
  return quoted ? absl::StrReplaceAll(raw, {{"\"\"", "\""}}) : std::string(raw);
}

absl::string_view Cell::Trimmed() const { return absl::StripAsciiWhitespace(raw); }

size_t Row::FilledWidth() const {
  size_t width = cells.size();
  while (width > 0 && cells[width - 1].Trimmed().empty()) --width;
  return width;
}

absl::StatusOr<std::vector<Row>> Tokenize(absl::string_view text, char separator, size_t max_rows,
                                          int64_t first_line) {
  Tokenizer tokenizer(text, separator, first_line);
  std::vector<Row> rows;
  while (!tokenizer.AtEnd() && rows.size() < max_rows) {
    ASSIGN_OR_RETURN(Row row, tokenizer.NextRow(rows.empty() ? 0 : rows.back().cells.size()));
    rows.push_back(std::move(row));
  }
  return rows;
}

absl::string_view TakeLine(absl::string_view& text) {
  const absl::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  absl::ConsumePrefix(&text, "\r");
  absl::ConsumePrefix(&text, "\n");
  return line;
}

}  // namespace upsweep::cli
