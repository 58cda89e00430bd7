// Reads a CSV file's columns as numbers or as text. docs/cli.md gives the rules.

#ifndef UPSWEEP_CLIENT_CLI_FILES_CSV_READER_H_
#define UPSWEEP_CLIENT_CLI_FILES_CSV_READER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/cli/files/csv_options.h"
#include "client/cli/files/table.h"

namespace upsweep::cli {

// The table has the columns of text, and one or more numeric ones: i64, u64 or f64. Where a file
// has two readings this fails, or else says in `notes` which one it took.
absl::StatusOr<Table> ReadCsv(absl::string_view text, const CsvOptions& options,
                              std::vector<std::string>* notes);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FILES_CSV_READER_H_
