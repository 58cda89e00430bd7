// Counting in shared memory.

#ifndef UPSWEEP_KERNELS_HISTOGRAM_CUDA_COUNT_CUH_
#define UPSWEEP_KERNELS_HISTOGRAM_CUDA_COUNT_CUH_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "upsweep/kernels/environment.h"
#include "upsweep/kernels/histogram/cuda/counters.cuh"
#include "upsweep/kernels/histogram/cuda/teams.cuh"

namespace upsweep::kernels::cuda {

struct CountLayout {
  enum class Kind : uint8_t { kPlain, kPacked, kWeighted };

  Kind kind;
  Teams teams;
  CounterLayout counters;
  // Bytes are counted by value, and each value is binned at the end.
  bool by_value;
  // A table has the slot of each value of two bytes. It comes last.
  bool by_table;
  int weight_size;
  // After the counters come the thresholds, and then the guides: of each target, and if a target
  // has edges for each row, of each row.
  int counter_bytes;
  int threshold_rows;
  int threshold_bytes;
  int guide_cells;
  int guides_start;
  int bytes;
};

// Nothing if atomics in global memory would be faster.
std::optional<CountLayout> LayOutCount(const Targets& all, const DeviceLimits& limits);

absl::Status Count(const Targets& all, const CountLayout& layout, const Environment& environment);

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_HISTOGRAM_CUDA_COUNT_CUH_
