// Cuts text into rows and cells: RFC 4180, with any separator and any line ends.

#ifndef UPSWEEP_CLIENT_CLI_FILES_CSV_TOKENIZER_H_
#define UPSWEEP_CLIENT_CLI_FILES_CSV_TOKENIZER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace upsweep::cli {

struct Cell {
  // Without the spaces or the quotes around it. Quotes inside are still doubled.
  absl::string_view raw;
  bool quoted = false;

  // What the cell says.
  std::string Text() const;
  // What the cell says, for reading it as a number.
  absl::string_view Trimmed() const;
};

struct Row {
  // Where it starts, from 1.
  int64_t line = 0;
  // None for a blank line.
  std::vector<Cell> cells;

  // The number of cells up to the last one that holds something.
  size_t FilledWidth() const;
};

// The cells point into `text`. A separator of ' ' stands for any run of spaces. Stops after
// `max_rows` rows.
absl::StatusOr<std::vector<Row>> Tokenize(absl::string_view text, char separator,
                                          size_t max_rows = SIZE_MAX, int64_t first_line = 1);

// Removes the first line from `text`, and returns it without its line end.
absl::string_view TakeLine(absl::string_view& text);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FILES_CSV_TOKENIZER_H_
