#ifndef UPSWEEP_CLIENT_CLI_OUTPUT_FILES_H_
#define UPSWEEP_CLIENT_CLI_OUTPUT_FILES_H_

#include <span>
#include <string>

#include "absl/status/status.h"
#include "client/cli/dataset.h"

namespace upsweep::cli {

struct Output {
  // A name that ends in .npy gets that format, any other CSV. "-" is standard output.
  std::string path;
  Dataset content;
};

// Replaces the files only once every output has been written in full. Pipes, devices and
// paths that name a descriptor are written in place.
absl::Status WriteOutputs(std::span<const Output> outputs);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_OUTPUT_FILES_H_
