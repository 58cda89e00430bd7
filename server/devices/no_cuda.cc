// What a build without CUDA says when asked for a GPU.

#include "server/devices/cuda_device.h"

namespace upsweep::server {

absl::StatusOr<int> CountGpus() { return kernels::NoCudaError(); }

absl::StatusOr<std::unique_ptr<Device>> OpenGpu(int /*ordinal*/, const Limits& /*limits*/) {
  return kernels::NoCudaError();
}

}  // namespace upsweep::server
