#ifndef UPSWEEP_CLIENT_CLI_LOAD_RUN_H_
#define UPSWEEP_CLIENT_CLI_LOAD_RUN_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "client/cli/backend.h"
#include "client/cli/load/report.h"

namespace upsweep::cli::load {

// What the flags say. An empty path is a flag that was not given.
struct Request {
  BackendOptions backend;
  // With its plans, and no results yet.
  Report report;
  std::string json;
  std::string plot;
  bool log_progress = false;

  // For each run.
  std::optional<Seconds> max_p99;
  std::optional<double> max_errors;
  bool max_errors_is_percent = false;
};

// Fails, once it has written the results, if a reply was wrong, if every call failed, or if a run
// is past a threshold.
absl::Status RunLoad(Request request);

}  // namespace upsweep::cli::load

#endif  // UPSWEEP_CLIENT_CLI_LOAD_RUN_H_
