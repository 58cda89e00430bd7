// The commands, each with what its flags say. An empty path is a flag that was not given.

#ifndef UPSWEEP_CLIENT_CLI_COMMANDS_H_
#define UPSWEEP_CLIENT_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "client/cli/backend.h"
#include "client/cli/dataset.h"
#include "upsweep/histogram.h"
#include "upsweep/scan.h"

namespace upsweep::cli {

struct ScanCommand {
  Operator op = Operator::kSum;
  std::string input;
  ReadOptions read;
  // The options that need no file. The default axis depends on the input's format.
  ScanOptions options;
  std::optional<int> axis;
  std::string offsets;
  std::string coefficients;
  // Without an output, only the totals are computed.
  std::string output;
  std::string indices;
  std::string totals;
};

struct HistogramCommand {
  std::string input;
  ReadOptions read;
  // The options that need no file.
  HistogramOptions options;
  std::string edges;
  std::string weights;
  bool channels = false;
  std::string output = "-";
};

absl::Status RunScan(const ScanCommand& command, const BackendOptions& backend_options);
absl::Status RunHistogram(const HistogramCommand& command, const BackendOptions& backend_options);
absl::Status RunInfo(const BackendOptions& backend_options);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_COMMANDS_H_
