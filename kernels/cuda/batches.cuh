// The GPU's half of batches.h.

#ifndef UPSWEEP_KERNELS_CUDA_BATCHES_CUH_
#define UPSWEEP_KERNELS_CUDA_BATCHES_CUH_

#include <cstdint>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/cuda/launch.cuh"

namespace upsweep::kernels {

namespace cuda {

inline constexpr int kBatchThreads = 256;

template <class Work>
inline constexpr int kBatchSizeOf = 8;
template <class Work>
  requires requires { Work::kGpuBatch; }
inline constexpr int kBatchSizeOf<Work> = Work::kGpuBatch;

// Calls visit(batch) for each of this thread's batches. The blocks take tiles of them in turn, and
// then the rest in batches of one.
template <int kSize, int kThreads = kBatchThreads, class Visit>
__device__ __forceinline__ void ForBatches(int64_t items, const Visit& visit) {
  constexpr uint64_t kTile = kSize * kThreads;
  const auto tiles = static_cast<int64_t>(items / kTile);
  int64_t tile = blockIdx.x;
  UPSWEEP_NO_UNROLL
  for (; tile < tiles; tile += gridDim.x)
    visit(Batch<kSize, kThreads>{static_cast<int64_t>(tile * kTile + threadIdx.x), kSize});
  UPSWEEP_NO_UNROLL
  for (int64_t item = tiles * kTile + (tile - tiles) * kThreads + threadIdx.x; item < items;
       item += int64_t{gridDim.x} * kThreads)
    visit(Batch<1, kThreads>{item, 1});
}

template <class Work>
__global__ void __launch_bounds__(kBatchThreads)
    BatchKernel(int64_t items, const __grid_constant__ Work work) {
  if constexpr (TakesNotes<Work>) {
    typename Work::Notes notes;
    ForBatches<kBatchSizeOf<Work>>(items, [&](const auto& batch) { work(batch, notes); });
    work.Report(notes);
  } else {
    ForBatches<kBatchSizeOf<Work>>(items, work);
  }
}

template <class Work>
absl::Status LaunchBatches(int64_t items, const Work& work, const Environment& environment) {
  // Reports meet in a few words, so they should be few.
  constexpr int64_t kMostBlocks = TakesNotes<Work> ? 1 << 11 : 1 << 30;
  constexpr int64_t kTile = kBatchSizeOf<Work> * kBatchThreads;
  const int64_t tiles = items / kTile + CeilDiv<int64_t>(items % kTile, kBatchThreads);
  return Launch(BatchKernel<Work>, {Min(tiles, kMostBlocks), kBatchThreads}, environment, items,
                work);
}

}  // namespace cuda

#define UPSWEEP_BATCHES_ON_GPU(...) \
  template absl::Status cuda::LaunchBatches(int64_t, const __VA_ARGS__&, const Environment&)

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_CUDA_BATCHES_CUH_
