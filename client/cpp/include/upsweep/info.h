// What a server says about itself.

#ifndef UPSWEEP_INFO_H_
#define UPSWEEP_INFO_H_

#include <cstdint>
#include <string>
#include <vector>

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
};

}  // namespace upsweep

#endif  // UPSWEEP_INFO_H_
