#ifndef UPSWEEP_CLIENT_CLI_LOAD_TALLY_H_
#define UPSWEEP_CLIENT_CLI_LOAD_TALLY_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "client/cli/load/distribution.h"
#include "upsweep/execution.h"

namespace upsweep::cli::load {

inline constexpr std::array kStageNames = {"queue", "run", "upload", "kernel", "download"};

// What became of some calls. Each is one of ok, failed, wrong, cancelled and expired.
struct Tally {
  struct Failures {
    int64_t count = 0;
    std::string first_message;

    void Add(int64_t more, absl::string_view message);
  };

  void AddOk(const Execution& execution, int64_t input_bytes, double latency_seconds);
  void Merge(const Tally& other);

  int64_t Failed() const;
  int64_t Calls() const { return ok + Failed() + wrong.count + cancelled + expired; }
  double MeanBatchSize() const;

  int64_t ok = 0;
  std::map<absl::StatusCode, Failures> errors;
  Failures wrong;
  // On purpose.
  int64_t cancelled = 0;
  int64_t expired = 0;
  // How long after it was due each call began.
  Distribution lag;

  // The rest is of the calls that were ok.
  int64_t checked = 0;
  int64_t retried = 0;
  int64_t bytes = 0;
  int64_t batch_sizes = 0;
  int most_connections = 0;
  Distribution latency;
  std::array<Distribution, kStageNames.size()> stages;
  std::map<std::string, int64_t> devices;
  std::map<std::string, int64_t> replicas;
  std::map<std::string, int64_t> transports;
};

}  // namespace upsweep::cli::load

#endif  // UPSWEEP_CLIENT_CLI_LOAD_TALLY_H_
