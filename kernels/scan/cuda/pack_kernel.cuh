// The fast path for rows that are very short, or made of whole batches: a block stages one pack as
// it lies.
//
// Thread t scans the leaves that start in the pack's window [32 t, 32 t + 32). So the work is even
// whatever the lines' lengths. Only a thread's first leaf can continue a line, and only its last
// can be continued. Lines that all have the same length, of more than a leaf, simply get a thread
// for each leaf.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_PACK_KERNEL_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_PACK_KERNEL_CUH_

#include <algorithm>
#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/scan/cuda/pack.cuh"
#include "upsweep/kernels/scan/cuda/pack_chain.cuh"
#include "upsweep/kernels/scan/cuda/pack_ends.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/ragged_packs.cuh"
#include "upsweep/kernels/scan/cuda/row_stage.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// A thread's share of a pack.
struct PackShare {
  int begin;
  int end;
  // Where the line of its first leaf starts, or 0 for the pack's first line.
  int line_start;
  // Bit i is set if element begin + i starts another line.
  uint32_t starts;
  // Where its last leaf starts, and whether that has a successor.
  int last_leaf;
  bool continued;
};

// The whole block calls it. `shared.starts` gets a bit for each element that starts a line, but for
// element 0, and `shared.last_start` the last of those in each warp's windows, or 0.
template <class Op>
__device__ __forceinline__ PackShare FindShare(const ScanPlan& plan, PackShared<Op>& shared) {
  const Pack& pack = shared.pack;
  const auto thread = static_cast<int>(threadIdx.x);
  const int window = thread * kLeafSize;
  if (pack.lines == 1) {
    const int end = Min(window + kLeafSize, pack.size);
    return {window, end, 0, 0, window, end < pack.size || !pack.closed};
  }

  if (plan.offsets == nullptr && plan.length > kLeafSize) {
    const auto length = static_cast<uint32_t>(plan.length);
    const uint32_t leaves = CeilDiv<uint32_t>(length, kLeafSize);
    const auto line_start = static_cast<int>(thread / leaves * length);
    const auto begin = static_cast<int>(line_start + thread % leaves * kLeafSize);
    const int line_end = Min<int>(line_start + length, pack.size);
    const int end = Min(begin + kLeafSize, line_end);
    return {begin, end, line_start, 0, begin, end < line_end};
  }

  uint32_t starts = 0;       // in this window
  uint32_t next_starts = 0;  // in the next
  int line_start = 0;        // the last before this window
  if (plan.offsets == nullptr) {
    const auto length = static_cast<int>(plan.length);
    line_start = static_cast<uint32_t>(Max(window - 1, 0)) / length * length;
    uint64_t both = 1;
    UPSWEEP_NO_UNROLL
    for (int period = length; period < 2 * kLeafSize; period *= 2) both |= both << period;
    both <<= line_start + length - window;
    if (pack.size - window < 2 * kLeafSize) both &= (uint64_t{1} << Max(pack.size - window, 0)) - 1;
    starts = static_cast<uint32_t>(both);
    next_starts = static_cast<uint32_t>(both >> 32);
  } else {
    shared.starts[thread] = 0;
    if (thread == 0) shared.starts[kTileThreads] = 0;
    __syncthreads();
#pragma unroll 4
    for (int64_t line = 1 + thread; line < pack.lines; line += kTileThreads) {
      const auto at = static_cast<int>(LineSequence(plan).Start(pack.first + line) - pack.start);
      atomicOr(&shared.starts[at / kLeafSize], 1U << (at % kLeafSize));
    }
    __syncthreads();
    starts = shared.starts[thread];
    next_starts = shared.starts[thread + 1];
    const int last = window + 31 - __clz(starts);
    const unsigned lanes = __ballot_sync(kWholeWarp, starts != 0);
    const unsigned earlier = lanes & ((1U << Lane()) - 1);
    const int of_earlier_lane = __shfl_sync(kWholeWarp, last, 31 - __clz(earlier));
    const int of_warp = __shfl_sync(kWholeWarp, last, 31 - __clz(lanes));
    if (Lane() == 0) shared.last_start[Warp()] = lanes != 0 ? of_warp : 0;
    __syncthreads();
    for (int warp = 0; warp < Warp(); ++warp) {
      line_start = Max(line_start, shared.last_start[warp]);
    }
    if (earlier != 0) line_start = of_earlier_lane;
  }

  PackShare share;
  share.begin = window + line_start % kLeafSize;
  share.line_start = line_start;
  if (starts != 0 && window + __ffs(starts) - 1 <= share.begin) {
    share.begin = share.line_start = window + __ffs(starts) - 1;
  }
  share.starts = (starts >> (share.begin - window)) & ~1U;
  share.last_leaf = starts != 0 ? window + 31 - __clz(starts) : share.begin;
  const int line_end = next_starts != 0 ? window + kLeafSize + __ffs(next_starts) - 1 : pack.size;
  share.end = Min(share.last_leaf + kLeafSize, line_end);
  share.continued = share.end < line_end;
  return share;
}

// Every line has the same index at its start. With offsets, the packs are `listed`, and some are
// empty.
template <class Op, class Hot>
__global__ void __launch_bounds__(kTileThreads, kPackBlocks<Op, Hot>)
    PackKernel(const Op op, const __grid_constant__ ScanPlan plan, const Formats formats,
               const Pack* listed, Record<typename Op::State>* records, int ahead) {
  __shared__ PackShared<Op> shared;
  RowStage<Op, Hot> stage(plan, formats, SharedAddress(DynamicShared()));
  const auto thread = static_cast<int>(threadIdx.x);
  if (thread == 0 && listed != nullptr) shared.pack = listed[blockIdx.x];
  if (thread == 0 && listed == nullptr) FindEvenPack(plan, blockIdx.x, shared.pack);
  if (thread == kWarpSize) shared.Start(FreshCarry(op, plan, 0).tiles);
  __syncthreads();
  const Pack& pack = shared.pack;
  if (pack.size == 0) return;
  stage.StartLoad(pack.line, pack.at, 0, pack.size);
  if (thread == 0 && ahead != 0 && pack.start + ahead + pack.size <= plan.strands * plan.length)
    stage.Prefetch(pack.line, pack.at + ahead, pack.size);
  const PackShare share = FindShare(plan, shared);
  const auto index_at = [&](int element, int line_start) {
    return IndexCounter{
        plan.IndexAt(pack.line, line_start == 0 ? pack.at + element : element - line_start),
        plan.index_step};
  };
  stage.FinishLoad();
  __syncthreads();

  Carry<Op> carry = Carry<Op>::After(op, op.Identity());
  if (plan.length > kLeafSize) {
    const int line_start = share.starts != 0 ? share.last_leaf : share.line_start;
    const int leaf = share.begin < share.end ? (share.begin - share.line_start) / kLeafSize : 0;
    ChainLeaves(op, {leaf, share.starts != 0 ? 0 : leaf, share.continued},
                Fold(op, stage, op.Identity(), share.last_leaf, share.continued ? share.end : 0,
                     index_at(share.last_leaf, line_start)),
                records, shared, carry);
  }
  carry.tiles = share.line_start == 0 ? shared.tiles : shared.seed;
  carry.OpenLeaf(op);

  const uint64_t overflows =
      Walk(op, stage, carry, share.begin, share.end, index_at(share.begin, share.line_start),
           Starts<Op>{share.starts, shared.seed, plan.IndexAt(pack.line, 0)});
  if (Checks<Op> && plan.overflow != nullptr) ReportOverflows(plan, pack, share.begin, overflows);
  __syncthreads();

  if (plan.totals.data != nullptr || plan.shift > plan.extra) {
    CloseLines(op, plan, pack, stage);
    __syncthreads();
  }
  if (plan.extra != 0) return StoreApart(op, plan, pack, stage, shared.initials);
  stage.Store(pack.line, pack.at, 0, pack.closed ? pack.size - plan.shift : pack.size);
}

// Consecutive lines must lie end to end, and all start alike.
template <class Op>
bool SuitsPackKernel(const ScanPlan& plan) {
  // Other lines gain more from aligned leaves than it costs to spread them.
  const bool is_quicker =
      plan.offsets != nullptr
          ? plan.length / plan.segments <= kRaggedPackedLine
          : plan.length <= kLeafSize || plan.length % kBatchSize == 0 ||
                (SizeOf(plan.input.dtype) == 8 && plan.extra == 0 && !Lifts<Op>);
  const int64_t slots = plan.length + plan.extra * plan.segments;
  // In reverse, the first index depends on the line's length.
  const bool same_first_index = plan.offsets == nullptr || plan.index_step > 0;
  // The lowest line reports an `init` that does not fit, but a pack only looks at its first.
  const bool checks_init = plan.overflow != nullptr && plan.init.data != nullptr && Checks<Op> &&
                           plan.shift != plan.extra && plan.reverse;
  return is_quicker && plan.init.step == 0 && same_first_index && !checks_init &&
         LieEndToEnd(plan, plan.input, plan.length) &&
         LieEndToEnd(plan, plan.coefficients, plan.length) &&
         LieEndToEnd(plan, plan.output, slots) && LieEndToEnd(plan, plan.indices, slots);
}

// Without offsets, lines must fit a tile.
template <class Hot, class Op>
absl::Status LaunchPacks(const Op& op, const ScanPlan& plan, const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const RaggedPacks packs, PreparePacks(op, plan, 0, environment));
  const int64_t blocks =
      plan.offsets != nullptr ? packs.count : CeilDiv<int64_t>(plan.strands, LinesInEvenPack(plan));
  return Launch(PackKernel<Op, Hot>, {blocks, kTileThreads, RowStageBytes(plan)}, environment, op,
                plan, Formats::Of(plan), packs.list.data<const Pack>(),
                packs.records.data<Record<typename Op::State>>(), TilesAhead(plan) * kTileSize);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PACK_KERNEL_CUH_
