// The CUDA runtime in this library's terms.

#ifndef UPSWEEP_KERNELS_CUDA_RUNTIME_H_
#define UPSWEEP_KERNELS_CUDA_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <cstddef>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "upsweep/kernels/environment.h"

namespace upsweep::kernels::cuda {

// Out of memory is RESOURCE_EXHAUSTED, and any other failure UNAVAILABLE. Clears the thread's last
// error, so that a later launch is not blamed for it.
absl::Status ToStatus(cudaError_t error);

// Allocates from a stream-ordered pool, which it does not own; by default, the device's current
// one.
class PoolResource final : public MemoryResource {
 public:
  explicit PoolResource(cudaMemPool_t pool = nullptr) : pool_(pool) {}

  absl::StatusOr<void*> Allocate(size_t bytes, Stream stream) override;
  void Deallocate(void* memory, size_t bytes, Stream stream) override;

 private:
  cudaMemPool_t pool_;
};

// What launches are planned by.
struct DeviceLimits {
  int multiprocessors;
  // The most that a block can have, static and dynamic together.
  int shared_bytes;
};

absl::StatusOr<DeviceLimits> CurrentDeviceLimits();

// For tests: plans this thread's launches as if a block could have no more shared memory than this,
// as on a smaller card. 0 lifts that.
void LimitSharedBytes(int bytes);

// Beyond 48 KiB, static memory included, a kernel has to ask before its launch.
absl::Status AllowSharedBytes(const void* kernel, int bytes);

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_RUNTIME_H_
