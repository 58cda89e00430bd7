// Plain CSV: commas, decimal points and LF, whatever the input had.

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/writers/format.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

// Whether a spreadsheet would compute the cell, not show it.
bool LooksLikeFormula(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  return text.find_first_of("=+-@") == 0 && std::ranges::any_of(text, absl::ascii_isalnum) &&
         !ParseNumber(text, DecimalMark::kPoint) && !ParseNumber(text, DecimalMark::kComma);
}

void AppendText(absl::string_view text, std::string* line) {
  const absl::string_view guard = LooksLikeFormula(text) ? "'" : "";
  // Some spreadsheets split a line at semicolons or tabs too.
  if (text.find_first_of(",;\t\"\r\n") == absl::string_view::npos &&
      absl::StripAsciiWhitespace(text).size() == text.size()) {
    absl::StrAppend(line, guard, text);
  } else {
    absl::StrAppend(line, "\"", guard, absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
  }
}

class CsvArray final : public ArrayWriter {
 public:
  explicit CsvArray(OutputFile& file) : file_(file) {}

  absl::Status Open(Dtype, const Shape& shape) override {
    width_ = RowWidth(shape);
    return absl::OkStatus();
  }

  absl::Status Write(const Piece& piece) override {
    std::string cell;
    for (int64_t at = piece.begin, end = piece.end(); at < end; ++at) {
      cell.clear();
      AppendNumber(piece.At(at), &cell);
      cell += (at + 1) % width_ == 0 ? '\n' : ',';
      RETURN_IF_ERROR(file_.Append(cell));
    }
    return absl::OkStatus();
  }

  absl::Status Close(const Shape&) override { return absl::OkStatus(); }

 private:
  OutputFile& file_;
  int64_t width_ = 1;
};

// A line for each bin.
class CsvHistograms final : public HistogramWriter {
 public:
  CsvHistograms(OutputFile& file, const HistogramLayout& layout) : file_(file), layout_(layout) {}

  absl::Status Open() override {
    return file_.Append(absl::StrCat(layout_.label_kind, layout_.label_kind.empty() ? "" : ",",
                                     layout_.per_row ? "row," : "", "low,high,count",
                                     layout_.weighted ? ",weight\n" : "\n"));
  }

  absl::Status Write(const HistogramView& histogram) override {
    std::string start;
    if (!layout_.label_kind.empty()) {
      AppendText(layout_.labels[histogram.label], &start);
      start += ',';
    }
    if (layout_.per_row) absl::StrAppend(&start, histogram.row, ",");
    std::string line;
    for (size_t bin = 0; bin < histogram.counts.size(); ++bin) {
      line = start;
      for (const double edge : histogram.edges.subspan(bin, 2)) {
        AppendNumber(Number::Of(edge), &line);
        line += ',';
      }
      absl::StrAppend(&line, histogram.counts[bin]);
      if (layout_.weighted) {
        line += ',';
        AppendNumber(Number::Of(histogram.weights[bin]), &line);
      }
      line += '\n';
      RETURN_IF_ERROR(file_.Append(line));
    }
    return absl::OkStatus();
  }

 private:
  OutputFile& file_;
  const HistogramLayout& layout_;
};

absl::Status WriteCsvTable(OutputFile& file, const Table& table) {
  std::string line;
  for (int64_t row = table.has_header ? -1 : 0; row < table.rows; ++row) {
    line.clear();
    for (const Column& column : table.columns) {
      if (row < 0) {
        AppendText(column.name, &line);
      } else if (const Tensor* numbers = column.numbers()) {
        AppendNumber(ElementAt(*numbers, row), &line);
      } else {
        AppendText(std::get<TextCells>(column.cells)[row], &line);
      }
      line += &column == &table.columns.back() ? '\n' : ',';
    }
    RETURN_IF_ERROR(file.Append(line));
  }
  return absl::OkStatus();
}

}  // namespace

const Format kCsvFormat = {MakeWriter<ArrayWriter, CsvArray>,
                           MakeWriter<HistogramWriter, CsvHistograms>, WriteCsvTable};

}  // namespace upsweep::cli
