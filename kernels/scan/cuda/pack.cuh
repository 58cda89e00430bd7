// Cuts short or ragged rows into packs, the work of one block of the pack or the spread kernel.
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

// Without offsets, the pack kernel takes as many whole lines as fit.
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

// Lists two packs for each window of the sequence, in which each line takes `padding` more than its
// elements. They cover the tile that holds the window's start, and the tiles after it up to the one
// that holds the next window's. If all of those fit one pack, the second is empty.
static __global__ void ListPacks(const __grid_constant__ ScanPlan plan, int window, int padding,
                                 int64_t count, Pack* packs) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const LineSequence sequence(plan);
  const auto padded_start = [&](int64_t line) { return sequence.Start(line) + line * padding; };
  const auto tile_start = [&](int64_t place, int64_t line) {
    const int64_t start = sequence.Start(line);
    if (line == plan.lines()) return start;
    const int64_t at = Min(place - line * padding, sequence.Start(line + 1) - 1) - start;
    return start + at / kTileSize * kTileSize;
  };
  // Each of a window's two threads finds one of its edges.
  const int64_t edge = (index + 1) / 2 * window;
  const int64_t line = LastAtMost(int64_t{0}, plan.lines() + 1, edge, padded_start);
  const int64_t start = tile_start(edge, line);
  const int64_t low_line = Shuffle(line, Lane() & ~1);
  const int64_t high_line = Shuffle(line, Lane() | 1);
  int64_t begin = Shuffle(start, Lane() & ~1);
  int64_t end = Shuffle(start, Lane() | 1);
  if (index >= count) return;
  const int64_t cut = end - begin + (high_line - low_line) * padding <= kTileSize
                          ? end
                          : Min(begin + kTileSize, sequence.Start(low_line + 1));
  (index % 2 == 0 ? end : begin) = cut;

  Pack pack{};
  if (begin < end) {
    const int64_t bound = Min(high_line + 1, plan.lines());
    // Mostly these are the edges' lines or their neighbours, which saves searching.
    pack.first = low_line + (sequence.Start(low_line + 1) <= begin ? 1 : 0);
    if (sequence.Start(pack.first + 1) <= begin)
      pack.first = sequence.Holding(begin, pack.first, bound);
    int64_t last = bound - (sequence.Start(bound - 1) >= end ? 2 : 1);
    if (sequence.Start(last) >= end) last = sequence.Holding(end - 1, pack.first, last);
    pack.line = plan.LineWithId(sequence.Id(pack.first));
    pack.at = begin - sequence.Start(pack.first);
    pack.start = begin;
    pack.lines = last + 1 - pack.first;
    pack.size = static_cast<int>(end - begin);
    pack.closed = sequence.Start(last + 1) == end;
  }
  packs[index] = pack;
}

// Whether each of the operand's strands, of this length, follows the one before.
inline bool LieEndToEnd(const ScanPlan& plan, const Operand& operand, int64_t length) {
  int64_t stride = (plan.reverse ? -operand.step : operand.step) * length;
  for (int axis = plan.strand_extents.rank - 1; axis >= 0; --axis) {
    if (operand.strides[axis] != stride) return false;
    stride *= plan.strand_extents.of[axis];
  }
  return true;
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PACK_CUH_
