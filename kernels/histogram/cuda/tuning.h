// Constants that decide only the speed of the GPU's histograms. Set on an H100.

#ifndef UPSWEEP_KERNELS_HISTOGRAM_CUDA_TUNING_H_
#define UPSWEEP_KERNELS_HISTOGRAM_CUDA_TUNING_H_

#include <cstdint>

namespace upsweep::kernels::cuda {

// Rows of this many elements get the largest blocks.
inline constexpr int kLongRow = 1 << 18;

// Short rows get no more threads than leaves each this many.
inline constexpr int kSamplesForEachThread = 32;

// A block's start and end take as long as so many samples for each thread.
inline constexpr int64_t kBlockOverhead = 32;

// Counters are packed unless a block could hold this many targets with plain ones, or all.
inline constexpr int kLeastPlainTargets = 3;

// A block with so many samples of two bytes first finds the slot of every value.
inline constexpr int kSamplesForTable = 6 << 16;

// Bytes with weights are counted by value only if a row has so many for each slot.
inline constexpr int kWeightsForEachSlot = 256;

// The most that a guide has.
inline constexpr int kGuideCellsForEachSlot = 16;

// Bins that do not fit shared memory are counted a window at a time, each with a pass over the
// samples. Beyond so many passes, atomics in global memory are faster. A pass costs less
// if the bins' scale is sharp, and those atomics cost more with weights.
inline constexpr int kMostWindows = 4;
inline constexpr int kMostSharpWindows = 8;
inline constexpr int kMostWeightedWindows = 16;

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_HISTOGRAM_CUDA_TUNING_H_
