// Reads a file of either format.

#ifndef UPSWEEP_CLIENT_CLI_DATASET_H_
#define UPSWEEP_CLIENT_CLI_DATASET_H_

#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "client/cli/csv_options.h"
#include "client/cli/table.h"
#include "upsweep/tensor.h"

namespace upsweep::cli {

// An array, as .npy holds, or a table, as CSV does.
using Dataset = std::variant<Tensor, Table>;

struct ReadOptions {
  CsvOptions csv;
  // The input is a .npy file whose opaque two-byte elements are bf16.
  bool bf16 = false;
};

bool HasNpyExtension(const std::string& path);

// Reads a command's input, telling the format by the content. "-" is standard input.
absl::StatusOr<Dataset> ReadInput(const std::string& path, const ReadOptions& options);

// Reads weights or coefficients. Of the input's options, only bf16 and the decimal mark apply.
absl::StatusOr<Tensor> ReadOperand(const std::string& path, const ReadOptions& input_options);

// Likewise for offsets or edges, which may be written as one row too.
absl::StatusOr<Tensor> ReadList(const std::string& path, const ReadOptions& input_options);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_DATASET_H_
