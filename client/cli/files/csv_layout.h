// Finds the table in a CSV file: its separator, its header and its rows of data.

#ifndef UPSWEEP_CLIENT_CLI_FILES_CSV_LAYOUT_H_
#define UPSWEEP_CLIENT_CLI_FILES_CSV_LAYOUT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/cli/files/csv_options.h"
#include "client/cli/files/csv_tokenizer.h"

namespace upsweep::cli {

struct CsvLayout {
  char separator = ',';
  bool has_header = false;
  // One for each column. Without a header, its position from 1.
  std::vector<std::string> names;
  // Each has at least one cell for each column.
  std::vector<Row> rows;
};

// The rows point into `text`. Any line left out that might have been data is named in `notes`.
absl::StatusOr<CsvLayout> FindLayout(absl::string_view text, const CsvOptions& options,
                                     std::vector<std::string>* notes);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FILES_CSV_LAYOUT_H_
