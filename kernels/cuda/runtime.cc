#include "upsweep/kernels/cuda/runtime.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::kernels::cuda {
namespace {

thread_local int most_shared_bytes = 0;

}  // namespace

absl::Status ToStatus(cudaError_t error) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kUnavailable,
          absl::StrCat("CUDA: ", cudaGetErrorString(error), " (", cudaGetErrorName(error), ")")};
}

absl::StatusOr<void*> PoolResource::Allocate(size_t bytes, Stream stream) {
  void* memory = nullptr;
  UPSWEEP_RETURN_IF_ERROR(ToStatus(pool_ == nullptr
                                       ? cudaMallocAsync(&memory, bytes, stream)
                                       : cudaMallocFromPoolAsync(&memory, bytes, pool_, stream)));
  return memory;
}

void PoolResource::Deallocate(void* memory, size_t /*bytes*/, Stream stream) {
  // It fails only once the device has, which the stream's next call reports.
  ToStatus(cudaFreeAsync(memory, stream)).IgnoreError();
}

absl::StatusOr<DeviceLimits> CurrentDeviceLimits() {
  int device = 0;
  DeviceLimits limits{};
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaGetDevice(&device)));
  UPSWEEP_RETURN_IF_ERROR(ToStatus(
      cudaDeviceGetAttribute(&limits.multiprocessors, cudaDevAttrMultiProcessorCount, device)));
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaDeviceGetAttribute(
      &limits.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device)));
  if (most_shared_bytes > 0) limits.shared_bytes = std::min(limits.shared_bytes, most_shared_bytes);
  return limits;
}

void LimitSharedBytes(int bytes) { most_shared_bytes = bytes; }

absl::Status AllowSharedBytes(const void* kernel, int bytes) {
  // A repeated launch need not ask the driver again.
  thread_local std::tuple<const void*, int, int, int> last_allowed;
  int device = 0;
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaGetDevice(&device)));
  const std::tuple asked(kernel, device, bytes, most_shared_bytes);
  if (asked == last_allowed) return absl::OkStatus();
  UPSWEEP_ASSIGN_OR_RETURN(const DeviceLimits limits, CurrentDeviceLimits());
  cudaFuncAttributes attributes{};
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaFuncGetAttributes(&attributes, kernel)));
  const int most = limits.shared_bytes - static_cast<int>(attributes.sharedSizeBytes);
  if (bytes > most)
    return absl::InternalError("a launch was planned with more shared memory than the GPU has");
  // It asks for the most that it can have, as the setting is shared with other threads' launches.
  if (attributes.maxDynamicSharedSizeBytes < most) {
    UPSWEEP_RETURN_IF_ERROR(
        ToStatus(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most)));
  }
  last_allowed = asked;
  return absl::OkStatus();
}

}  // namespace upsweep::kernels::cuda
