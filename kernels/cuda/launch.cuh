#ifndef UPSWEEP_KERNELS_CUDA_LAUNCH_CUH_
#define UPSWEEP_KERNELS_CUDA_LAUNCH_CUH_

#include <cstdint>
#include <limits>

#include "absl/status/status.h"
#include "upsweep/kernels/cuda/runtime.h"
#include "upsweep/kernels/environment.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::kernels::cuda {

struct Grid {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
absl::Status Launch(void (*kernel)(Parameters...), const Grid& grid, const Environment& environment,
                    const Arguments&... arguments) {
  if (grid.blocks == 0) return absl::OkStatus();
  if (grid.blocks > std::numeric_limits<int32_t>::max()) {
    return absl::ResourceExhaustedError("the tensor is too large for one launch");
  }
  // No kernel has so much static memory that it would have to ask for less.
  if (grid.shared_bytes > 16 * 1024)
    UPSWEEP_RETURN_IF_ERROR(
        AllowSharedBytes(reinterpret_cast<const void*>(kernel), grid.shared_bytes));
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = environment.stream;
  return ToStatus(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_LAUNCH_CUH_
