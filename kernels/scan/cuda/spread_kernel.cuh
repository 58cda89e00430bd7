// The fast path for rows of some leaves, ragged or not: a block for each pack, a thread for each
// leaf.
//
// Lines are spread out as they are staged, so that each leaf has the cells that it would have in a
// tile. With offsets, the pack's line i owns the threads from start / kLeafSize + i on, which are
// enough for its leaves.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_SPREAD_KERNEL_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_SPREAD_KERNEL_CUH_

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/scan/cuda/pack.cuh"
#include "upsweep/kernels/scan/cuda/pack_chain.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/ragged_packs.cuh"
#include "upsweep/kernels/scan/cuda/route.cuh"
#include "upsweep/kernels/scan/cuda/spread_stage.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

struct SpreadLayout {
  Formats formats;
  // Without offsets: the leaves of a line, the lines of a pack, and strand 0.
  SmallDivisor leaves;
  int lines;
  Line first;
  // In elements; 0 unless the input's lines lie end to end.
  int ahead;
  bool coefficients_follow;
};

// The thread's line, and how many of that line's leaves come before its own in the pack.
struct SpreadShare {
  Line line;
  int earlier;
  int64_t at;
};

// The whole block calls these two. They set `shared.pack` as far as it is used.
template <class Op>
__device__ __forceinline__ SpreadShare EvenShare(const ScanPlan& plan, const SpreadLayout& layout,
                                                 PackShared<Op>& shared) {
  const int64_t first = int64_t{blockIdx.x} * layout.lines;
  if (threadIdx.x == 0) {
    shared.pack.at = 0;
    shared.pack.start = first * plan.length;
    shared.pack.size = layout.lines * static_cast<int>(plan.length);
    shared.pack.closed = true;
  }
  const int i = layout.leaves.Quotient(threadIdx.x);
  const int earlier = layout.leaves.Remainder(threadIdx.x);
  if (i >= layout.lines || first + i >= plan.strands) return {};
  return {plan.Moved(layout.first, LineSequence(plan).Id(first + i)), earlier, earlier * kLeafSize};
}

template <class Op>
__device__ __forceinline__ SpreadShare RaggedShare(const ScanPlan& plan, const Pack& pack,
                                                   PackShared<Op>& shared) {
  const PackLines lines(plan, pack);
  const auto count = static_cast<uint32_t>(lines.count());
  if (threadIdx.x == 0) shared.pack = pack;
  if (threadIdx.x < count)
    shared.starts[threadIdx.x] = Max(lines.Start(threadIdx.x), 0) / kLeafSize + threadIdx.x;
  __syncthreads();
  const uint32_t i =
      LastAtMost(0U, count, threadIdx.x, [&](uint32_t k) { return shared.starts[k]; });
  const auto earlier = static_cast<int>(threadIdx.x - shared.starts[i]);
  return {plan.LineWithId(lines.Id(i)), earlier, (i == 0 ? pack.at : 0) + earlier * kLeafSize};
}

// With offsets, the packs are `listed`, and some are empty.
template <class Op, class Hot>
__global__ void __launch_bounds__(kTileThreads, kBlocksToHold<Op, Hot>)
    SpreadKernel(const Op op, const __grid_constant__ ScanPlan plan, const SpreadLayout layout,
                 const Pack* listed, Record<typename Op::State>* records) {
  __shared__ PackShared<Op> shared;
  if (listed != nullptr && listed[blockIdx.x].size == 0) return;
  SpreadStage<Op, Hot> stage(plan, layout.formats, SharedAddress(DynamicShared()),
                             SharedAddress(shared.places));
  const SpreadShare share = listed != nullptr ? RaggedShare(plan, listed[blockIdx.x], shared)
                                              : EvenShare(plan, layout, shared);
  const Line& line = share.line;
  const auto begin = static_cast<int>(threadIdx.x * kLeafSize);
  const int64_t rest = line.length - share.at;
  const int count = Kept(static_cast<int>(Clamp<int64_t>(rest, 0, kLeafSize)));
  const bool continued = rest > kLeafSize;
  const bool ends = count > 0 && !continued;
  const IndexCounter index{plan.IndexAt(line, share.at), plan.index_step};
  stage.StartLoad(line, share.at, count);
  if (threadIdx.x == 0) {
    const Pack& pack = shared.pack;
    if (layout.ahead != 0 && pack.start + layout.ahead + pack.size <= plan.strands * plan.length)
      stage.Prefetch(line, pack.at + layout.ahead, pack.size, layout.coefficients_follow);
    shared.Start(FreshCarry(op, plan, line.id).tiles);
  }
  if (plan.shift != 0 && share.at == 0 && count > 0)
    BeginLine(op, plan, line, FreshCarry(op, plan, line.id));
  stage.FinishLoad();
  __syncthreads();

  Carry<Op> carry = Carry<Op>::After(op, op.Identity());
  const int earlier = count > 0 ? share.earlier : 0;
  ChainLeaves(
      op, {earlier, earlier, continued},
      continued ? Fold(op, stage, op.Identity(), begin, begin + kLeafSize, index) : op.Identity(),
      records, shared, carry);
  // The stage's table lies over the leaves.
  __syncthreads();
  if (count > 0) {
    // Only the first line has threads that are numbered as its leaves.
    carry.tiles = earlier == static_cast<int>(threadIdx.x) ? shared.tiles
                  : plan.init.step == 0                    ? shared.seed
                                                           : FreshCarry(op, plan, line.id).tiles;
    carry.OpenLeaf(op);
    const auto overflows =
        static_cast<uint32_t>(Walk(op, stage, carry, begin, begin + kLeafSize, index));
    if (overflows << (kLeafSize - count) != 0) {
      plan.ReportOverflow({line.id, share.at + count + (continued ? 1 : 0)},
                          share.at + __ffs(overflows) - 1);
    }
    if (ends && plan.totals.data != nullptr) stage.StoreTotal(begin + count - 1, line.id);
  }
  __syncwarp();
  stage.Store(count, ends);
}

inline bool SuitsSpreadKernel(const ScanPlan& plan) {
  const int too_short = plan.offsets == nullptr        ? kLeafSize
                        : plan.indices.data != nullptr ? kRaggedSpreadLineWithIndices
                                                       : kRaggedSpreadLine;
  // The stage takes steps of 32 bits, in bytes.
  const int64_t step = std::max(
      {std::abs(plan.coefficients.step), std::abs(plan.output.step), std::abs(plan.indices.step)});
  return plan.length / plan.segments > too_short && step < 1 << 28;
}

// Without offsets, lines must fit a tile.
template <class Hot, class Op>
absl::Status LaunchSpread(const Op& op, const ScanPlan& plan, const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const RaggedPacks packs, PreparePacks(op, plan, kLeafSize, environment));
  const auto length = static_cast<int>(std::min<int64_t>(plan.length, kTileSize));
  const int leaves = CeilDiv(length, kLeafSize);
  const SpreadLayout layout{
      .formats = Formats::Of(plan),
      .leaves = SmallDivisor(leaves),
      .lines = kTileThreads / leaves,
      .first = plan.LocateStrand(0),
      .ahead = LieEndToEnd(plan, plan.input, plan.length) ? TilesAhead(plan) * kTileSize : 0,
      .coefficients_follow = LieEndToEnd(plan, plan.coefficients, plan.length)};
  const int64_t blocks =
      plan.offsets != nullptr ? packs.count : CeilDiv<int64_t>(plan.strands, layout.lines);
  return Launch(SpreadKernel<Op, Hot>, {blocks, kTileThreads, RowStageBytes(plan)}, environment, op,
                plan, layout, packs.list.data<const Pack>(),
                packs.records.data<Record<typename Op::State>>());
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_SPREAD_KERNEL_CUH_
