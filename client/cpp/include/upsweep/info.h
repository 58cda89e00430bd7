// What a server says about itself.

#ifndef UPSWEEP_INFO_H_
#define UPSWEEP_INFO_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "upsweep/scan.h"
#include "upsweep/tensor.h"

namespace upsweep {

struct DeviceInfo {
  // As in Execution::device.
  std::string name;
  std::string description;
  // The most memory that the server takes on a GPU; 0 for the CPU.
  int64_t memory_bytes = 0;
  // How many launches it runs at once.
  int64_t streams = 0;
  int64_t max_resident_bytes = 0;
};

struct Limits {
  int64_t max_request_bytes = 0;
  // One request's results and scratch memory.
  int64_t max_result_bytes = 0;
  // The memory of all the requests that wait or run.
  int64_t max_pending_bytes = 0;
  int64_t max_rank = 0;
  int64_t max_bins = 0;
  int64_t max_weighted_bins = 0;
  int64_t max_channels = 0;
  int64_t max_segments = 0;
  int64_t max_steps = 0;
  // Calls in flight; each stream of a transfer is one.
  int64_t max_calls = 0;
  // Transfers in flight.
  int64_t max_streams = 0;
  int64_t max_pinned_bytes = 0;
  int64_t max_shared_bytes = 0;
  int64_t max_regions = 0;
  absl::Duration max_lease;
  // The part of each overall limit that one identity may hold.
  double identity_share = 0;
};

// An input type of an operator, and the output types that go with it.
struct TypeRule {
  Dtype input = Dtype::kF64;
  Dtype default_output = Dtype::kF64;
  std::vector<Dtype> outputs;
};

struct OperatorInfo {
  Operator op = Operator::kSum;
  std::vector<TypeRule> types;
};

// Leaves out the operators and types of a newer server that this library cannot ask for.
struct ServerInfo {
  std::string version;
  std::vector<DeviceInfo> devices;
  Limits limits;
  std::vector<OperatorInfo> operators;
  std::vector<Dtype> histogram_dtypes;
  // Whether it offers shared memory to clients on its host.
  bool shared_memory = false;
  // The address that reaches this very replica, if it was told one.
  std::string replica;
  // Differs between replicas, and after a restart.
  std::string instance;
  // The kinds of step that it runs, such as "scan", whether or not this library knows them.
  std::vector<std::string> kinds;
  // Servers with the same one give the same bits.
  int64_t numerics_version = 1;
};

}  // namespace upsweep

#endif  // UPSWEEP_INFO_H_
