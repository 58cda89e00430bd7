#include "server/executor.h"

#include <new>
#include <vector>

#include "server/steps.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

// Kernels move aligned tensors fastest.
constexpr size_t kAlignment = 256;

void* HostAddress(JobTensor& tensor) { return const_cast<void*>(tensor.address()); }

// A job's tensors in one block of device memory: the inputs, then the results.
struct BlockLayout {
  std::vector<size_t> offsets;
  std::vector<Piece> inputs;
  std::vector<Piece> results;
  size_t bytes = 0;

  explicit BlockLayout(Job& job) : offsets(job.tensors.size()) {
    Append(job, JobTensor::Role::kInput, inputs);
    Append(job, JobTensor::Role::kResult, results);
  }

  void Append(Job& job, JobTensor::Role role, std::vector<Piece>& pieces) {
    for (TensorId id = 0; id < job.tensors.size(); ++id) {
      JobTensor& tensor = job.tensors[id];
      if (tensor.role != role) continue;
      offsets[id] = bytes;
      pieces.push_back({static_cast<std::byte*>(HostAddress(tensor)), bytes, tensor.data().size()});
      bytes += kernels::CeilDiv(tensor.data().size(), kAlignment) * kAlignment;
    }
  }
};

absl::Status LaunchSteps(const Job& job, const std::vector<void*>& addresses,
                         const kernels::Environment& environment) {
  for (const Step& step : job.steps) {
    UPSWEEP_RETURN_IF_ERROR(LaunchStep(job, step, addresses, environment));
  }
  return absl::OkStatus();
}

absl::Status Run(Job& job, DeviceStream& stream) {
  UPSWEEP_ASSIGN_OR_RETURN(const kernels::Environment environment, stream.Enter());
  std::vector<void*> addresses;
  for (JobTensor& tensor : job.tensors) {
    if (tensor.role == JobTensor::Role::kResult) tensor.owned.resize(tensor.bytes());
    addresses.push_back(HostAddress(tensor));
  }
  if (stream.SharesHostMemory()) return LaunchSteps(job, addresses, environment);

  const BlockLayout layout(job);
  UPSWEEP_ASSIGN_OR_RETURN(const auto block, kernels::Buffer::Allocate(layout.bytes, environment));
  for (TensorId id = 0; id < addresses.size(); ++id)
    addresses[id] = block.data() + layout.offsets[id];
  UPSWEEP_RETURN_IF_ERROR(stream.Upload(layout.inputs, block.data()));
  UPSWEEP_RETURN_IF_ERROR(LaunchSteps(job, addresses, environment));
  return stream.Download(layout.results, block.data());
}

}  // namespace

absl::Status Execute(Job& job, DeviceStream& stream) {
  try {
    UPSWEEP_RETURN_IF_ERROR(Run(job, stream));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of host memory for the results");
  }
  for (const Step& step : job.steps) UPSWEEP_RETURN_IF_ERROR(FaultOf(job, step));
  return absl::OkStatus();
}

}  // namespace upsweep::server
