// Cuts short or ragged rows into packs, the work of one block of the pack kernel.
//
// Lay all lines end to end in scan order; a reverse scan starts with the last line. A pack is at
// most kTileSize consecutive elements of that sequence, made of whole tiles: one tile of a long
// line, or several short lines, of which only the first may have begun in an earlier pack.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_PACK_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_PACK_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

inline constexpr int kPackWarps = kTileThreads / kWarpSize;

struct Pack {
  // The first line, and the position in it at which the pack starts.
  Line line;
  int64_t at;
  // Where the pack and its first line stand in the sequence.
  int64_t start;
  int64_t first;
  // How many lines it touches, empty ones between them included.
  int64_t lines;
  int size;
  // Whether its last element ends a line.
  bool closed;
};

// The lines in scan order.
class LineSequence {
 public:
  __device__ __forceinline__ explicit LineSequence(const ScanPlan& plan) : plan_(plan) {}

  __device__ __forceinline__ int64_t Id(int64_t number) const {
    return plan_.reverse ? plan_.lines() - 1 - number : number;
  }

  // Where a line starts in the sequence; for lines(), where the last one ends.
  __device__ __forceinline__ int64_t Start(int64_t number) const {
    if (plan_.offsets == nullptr) return number * plan_.length;
    const int64_t id = plan_.reverse ? plan_.lines() - number : number;
    const int64_t strand = plan_.strands == 1 ? 0 : Quotient(id, plan_.segments);
    const int64_t start = strand * plan_.length + plan_.offsets[id - strand * plan_.segments];
    return plan_.reverse ? plan_.strands * plan_.length - start : start;
  }

  // The line in [low, high) that holds an element.
  __device__ __forceinline__ int64_t Holding(int64_t element, int64_t low, int64_t high) const {
    return LastAtMost(low, high, element, [this](int64_t number) { return Start(number); });
  }

 private:
  const ScanPlan& plan_;
};

// A pack's lines, counted from its first.
class PackLines {
 public:
  __device__ __forceinline__ PackLines(const ScanPlan& plan, const Pack& pack)
      : plan_(plan), start_(pack.start), first_(pack.first), count_(pack.lines), size_(pack.size) {}

  __device__ __forceinline__ int64_t count() const { return count_; }
  __device__ __forceinline__ int64_t Id(int64_t i) const {
    return LineSequence(plan_).Id(first_ + i);
  }

  // In the pack, up to its size; -1 if that is in an earlier one.
  __device__ __forceinline__ int Start(int64_t i) const {
    if (plan_.offsets == nullptr) return static_cast<int>(i) * static_cast<int>(plan_.length);
    return static_cast<int>(
        Clamp<int64_t>(LineSequence(plan_).Start(first_ + i) - start_, -1, size_));
  }

 private:
  const ScanPlan& plan_;
  int64_t start_;
  int64_t first_;
  int64_t count_;
  int size_;
};

// Without offsets, a pack is as many whole lines as fit.
UPSWEEP_INLINE int LinesInEvenPack(const ScanPlan& plan) {
  const auto length = static_cast<int>(plan.length);
  return kTileSize / (length > kLeafSize ? CeilDiv(length, kLeafSize) * kLeafSize : length);
}

__device__ __forceinline__ void FindEvenPack(const ScanPlan& plan, int64_t index, Pack& pack) {
  const int lines = LinesInEvenPack(plan);
  const int64_t first = index * lines;
  const int64_t count = Min<int64_t>(lines, plan.strands - first);
  pack = {plan.LocateStrand(LineSequence(plan).Id(first)), 0,   first * plan.length, first, count,
          static_cast<int>(count * plan.length),           true};
}

// Lists two packs for each window of the sequence. They cover the tile that holds the window's
// first element, and the tiles after it up to the one that holds the next window's. If all of those
// fit one pack, the second is empty.
static __global__ void ListPacks(const __grid_constant__ ScanPlan plan, int window, int64_t count,
                                 Pack* packs) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index >= count) return;
  const LineSequence sequence(plan);
  const auto tile_start = [&](int64_t element, int64_t line) {
    return element - (element - sequence.Start(line)) % kTileSize;
  };
  const int64_t low = index / 2 * window;
  const int64_t high = Min(low + window, plan.strands * plan.length);
  const int64_t low_line = sequence.Holding(low, 0, plan.lines());
  const int64_t high_line = sequence.Holding(high, 0, plan.lines() + 1);
  int64_t begin = tile_start(low, low_line);
  int64_t end = tile_start(high, high_line);
  const int64_t cut =
      end - begin <= kTileSize ? end : Min(begin + kTileSize, sequence.Start(low_line + 1));
  (index % 2 == 0 ? end : begin) = cut;

  Pack pack{};
  if (begin < end) {
    const int64_t bound = Min(high_line + 1, plan.lines());
    pack.first = index % 2 == 0 ? low_line : sequence.Holding(begin, low_line, bound);
    const int64_t last = sequence.Holding(end - 1, pack.first, bound);
    pack.line = plan.LineWithId(sequence.Id(pack.first));
    pack.at = begin - sequence.Start(pack.first);
    pack.start = begin;
    pack.lines = last + 1 - pack.first;
    pack.size = static_cast<int>(end - begin);
    pack.closed = sequence.Start(last + 1) == end;
  }
  packs[index] = pack;
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PACK_CUH_
