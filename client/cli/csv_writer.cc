#include "client/cli/csv_writer.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/number.h"

namespace upsweep::cli {
namespace {

void AppendText(absl::string_view text, std::string* line) {
  if (text.find_first_of(",\"\r\n") == absl::string_view::npos &&
      absl::StripAsciiWhitespace(text).size() == text.size()) {
    absl::StrAppend(line, text);
  } else {
    absl::StrAppend(line, "\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
  }
}

// `append_cell(row, column, line)` supplies the cells.
template <typename AppendCell>
void WriteRows(int64_t rows, int64_t columns, std::FILE* out, AppendCell append_cell) {
  std::string line;
  for (int64_t row = 0; row < rows && std::ferror(out) == 0; ++row) {
    line.clear();
    for (int64_t column = 0; column < columns; ++column) {
      if (column > 0) line += ',';
      append_cell(row, column, &line);
    }
    line += '\n';
    std::fwrite(line.data(), 1, line.size(), out);
  }
}

}  // namespace

void WriteCsv(const Table& table, std::FILE* out) {
  const int64_t width = std::ssize(table.columns);
  WriteRows(table.has_header ? 1 : 0, width, out, [&](int64_t, int64_t column, std::string* line) {
    AppendText(table.columns[column].name, line);
  });
  WriteRows(table.rows, width, out, [&](int64_t row, int64_t column, std::string* line) {
    if (const Tensor* numbers = table.columns[column].numbers()) {
      AppendNumber(ElementAt(*numbers, row), line);
    } else {
      AppendText(std::get<TextCells>(table.columns[column].cells)[row], line);
    }
  });
}

void WriteCsv(const Tensor& tensor, std::FILE* out) {
  if (tensor.size() == 0) return;
  const int64_t width = tensor.shape().size() < 2 ? 1 : tensor.shape().back();
  WriteRows(tensor.size() / width, width, out, [&](int64_t row, int64_t column, std::string* line) {
    AppendNumber(ElementAt(tensor, (row * width) + column), line);
  });
}

}  // namespace upsweep::cli
