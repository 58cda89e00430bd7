#include "upsweep/kernels/cells/work.h"
#include "upsweep/kernels/cuda/batches.cuh"

namespace upsweep::kernels {
namespace cuda {
namespace {

constexpr int kCountThreads = 1024;

// Counter 0 is for samples with a NaN, and the last for the others that are in no cell.
template <class Number>
__global__ void __launch_bounds__(kCountThreads, 1)
    CountCellsKernel(const __grid_constant__ Number number, int64_t samples, int cells,
                     uint64_t* counts, uint64_t* outliers) {
  extern __shared__ uint32_t counters[];
  for (int i = static_cast<int>(threadIdx.x); i < cells + 2; i += kCountThreads) counters[i] = 0;
  __syncthreads();
  ForBatches<Number::kGpuBatch, kCountThreads>(samples, [&](const auto& batch) {
    int32_t found[Number::kGpuBatch];
    number(batch, found);
    batch.ForEach([&](int i, int64_t) { atomicAdd(&counters[found[i] + 1], 1); });
  });
  __syncthreads();
  for (int i = static_cast<int>(threadIdx.x); i < cells + 2; i += kCountThreads) {
    if (counters[i] != 0)
      AtomicAdd(i == 0 ? outliers : i <= cells ? counts + i - 1 : outliers + 1, counters[i]);
  }
}

}  // namespace

template <class Number>
absl::StatusOr<bool> CountDirectly(const Number& number, int64_t samples, int64_t cells,
                                   const HistogramTarget& target, const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const DeviceLimits limits, CurrentDeviceLimits());
  const int64_t bytes = (cells + 2) * int64_t{sizeof(uint32_t)};
  if (bytes > limits.shared_bytes - 1024) return false;
  UPSWEEP_RETURN_IF_ERROR(FillBytes(target.counts, 0, cells * sizeof(int64_t), environment));
  UPSWEEP_RETURN_IF_ERROR(
      FillBytes(target.outliers, 0, kOutlierSlots * sizeof(int64_t), environment));
  // No block's share may overflow a counter.
  const int64_t blocks =
      Max(Min<int64_t>(CeilDiv<int64_t>(samples, 1 << 14), limits.multiprocessors),
          CeilDiv<int64_t>(samples, 1 << 30));
  UPSWEEP_RETURN_IF_ERROR(Launch(
      CountCellsKernel<Number>, {blocks, kCountThreads, static_cast<int>(bytes)}, environment,
      number, samples, static_cast<int>(cells), reinterpret_cast<uint64_t*>(target.counts),
      reinterpret_cast<uint64_t*>(target.outliers)));
  return true;
}

}  // namespace cuda

#define UPSWEEP_CELLS_ON_GPU(Number)                                                 \
  UPSWEEP_BATCHES_ON_GPU(ListWork<Number>);                                          \
  template absl::StatusOr<bool> cuda::CountDirectly(const Number&, int64_t, int64_t, \
                                                    const HistogramTarget&, const Environment&)

UPSWEEP_BATCHES_ON_GPU(RangeWork);
UPSWEEP_BATCHES_ON_GPU(EdgesWork);
UPSWEEP_CELLS_ON_GPU(JointCells);
UPSWEEP_CELLS_ON_GPU(GroupCells);

}  // namespace upsweep::kernels
