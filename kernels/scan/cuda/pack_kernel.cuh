// The fast path for short or ragged rows: a block stages one pack.
//
// Thread t scans the leaves that start in the pack's window [32 t, 32 t + 32). So the work is even
// whatever the lines' lengths. Only a thread's first leaf can continue a line, and only its last
// can be continued; the leaves of one line belong to consecutive threads. Lines that all have the
// same length, of more than a leaf, simply get a thread for each leaf.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_PACK_KERNEL_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_PACK_KERNEL_CUH_

#include <algorithm>
#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/scan/cuda/look_back.cuh"
#include "upsweep/kernels/scan/cuda/pack.cuh"
#include "upsweep/kernels/scan/cuda/pack_ends.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/row_stage.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

template <class Op>
struct PackShared {
  using State = typename Op::State;

  __device__ __forceinline__ PackShared() {}  // NOLINT(modernize-use-equals-default)

  Pack pack;
  // First each thread's last leaf; then that leaf and those before it in its group.
  union {
    Joint<Op> leaves[kTileThreads];
    // For StoreApart, at the end.
    uint32_t initials[kInitialWords];
  };
  // What every line starts from, and what precedes the pack in its first.
  State seed;
  State tiles;
  // A bit for each element that starts a line, but for element 0. One more word follows the last.
  uint32_t starts[kTileThreads + 1];
  // For each warp: the last such element in its windows, or 0.
  int last_start[kPackWarps];
  // A bit for each thread whose single leaf continues a line and is continued.
  uint32_t passes_on[kPackWarps + 1];
  // The threads whose last leaf starts a group of several, in any order.
  int groups;
  uint8_t leaders[kTileThreads];
};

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

// The whole block calls it.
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

// Turns `shared.leaves` from each leaf's aggregate into the running fold of its group. That is
// serial work for each group, so as few warps as possible take it. The whole block calls this.
template <class Op>
__device__ __forceinline__ void FoldGroups(const Op& op, const PackShare& share,
                                           const typename Op::State& leaf, PackShared<Op>& shared) {
  const auto thread = static_cast<int>(threadIdx.x);
  const int number = share.starts != 0 ? 0 : (share.begin - share.line_start) / kLeafSize;
  const bool leads = number % kLeavesPerGroup == 0;
  if (leads) {
    shared.leaves[thread].fold = leaf;
  } else {
    shared.leaves[thread].link = LinkOf(op, leaf);
  }
  const unsigned passes_on = __ballot_sync(kWholeWarp, share.continued && !leads);
  if (Lane() == 0) shared.passes_on[Warp()] = passes_on;
  if (leads && share.continued) shared.leaders[atomicAdd(&shared.groups, 1)] = thread;
  __syncthreads();
  if (thread < shared.groups) {
    const int leader = shared.leaders[thread];
    const uint32_t* words = shared.passes_on + leader / kWarpSize;
    const int followers = __ffs(~__funnelshift_rc(words[0], words[1], leader % kWarpSize + 1)) - 1;
    FoldInPlace<true>(op, shared.leaves[leader].fold, &shared.leaves[leader + 1], followers);
  }
  __syncthreads();
}

// The fold of `count` whole groups, of which the first starts with thread `first`.
template <class Op>
__device__ __forceinline__ typename Op::State FoldOfGroups(const Op& op,
                                                           const PackShared<Op>& shared, int first,
                                                           int count) {
  typename Op::State groups = op.Identity();
  UPSWEEP_NO_UNROLL
  for (int i = 1; i <= count; ++i) {
    groups = op.Combine(groups, Settled(op, shared.leaves[first + i * kLeavesPerGroup - 1].fold));
  }
  return groups;
}

// Sets `shared.tiles` for a pack whose first line has other packs too. One warp calls it.
template <class Op>
__device__ __forceinline__ void ChainPack(const Op& op, Record<typename Op::State>* records,
                                          PackShared<Op>& shared) {
  const Pack& pack = shared.pack;
  auto* own = records + pack.start / kTileSize;
  const typename Op::State tiles =
      pack.closed ? own[-1].Await(Published::kPrefix)
                  : ChainTile(op, shared.seed, FoldOfGroups(op, shared, 0, kGroupsPerTile), own, 1,
                              pack.at / kTileSize);
  if (Lane() == 0) shared.tiles = tiles;
}

// For lines of one length, of at least a leaf. Longer ones get more threads.
template <class Op, class Hot>
__device__ __forceinline__ void FetchCoefficients(const ScanPlan& plan, const Pack& pack,
                                                  const RowStage<Op, Hot>& stage) {
  const PackLines lines(plan, pack);
  const auto length = static_cast<int>(plan.length);
  const int bits = 31 - __clz(Min(length / kCoefficientsForEachThread, kTileThreads));
  for (int i = threadIdx.x >> bits; i < lines.count(); i += kTileThreads >> bits) {
    stage.LoadCoefficients(plan.LocateStrand(lines.Id(i)), i * length,
                           threadIdx.x & ((1 << bits) - 1), 1 << bits);
  }
}

// Every line has the same index at its start. With offsets, the packs are `listed`, and some are
// empty.
template <class Op, class Hot>
__global__ void __launch_bounds__(kTileThreads, kBlocksToHold<Op, Hot>)
    PackKernel(const Op op, const __grid_constant__ ScanPlan plan, const Formats formats,
               const Pack* listed, Record<typename Op::State>* records, int ahead,
               bool coefficients_follow) {
  __shared__ PackShared<Op> shared;
  RowStage<Op, Hot> stage(plan, formats, SharedAddress(DynamicShared()));
  const auto thread = static_cast<int>(threadIdx.x);
  if (thread == 0 && listed != nullptr) shared.pack = listed[blockIdx.x];
  if (thread == 0 && listed == nullptr) FindEvenPack(plan, blockIdx.x, shared.pack);
  if (thread == kWarpSize) {
    shared.seed = shared.tiles = FreshCarry(op, plan, 0).tiles;
    shared.passes_on[kPackWarps] = shared.groups = 0;
  }
  __syncthreads();
  const Pack& pack = shared.pack;
  if (pack.size == 0) return;
  stage.StartLoad(pack.line, pack.at, 0, pack.size, coefficients_follow);
  if (thread == 0 && ahead != 0 && pack.start + ahead + pack.size <= plan.strands * plan.length)
    stage.Prefetch(pack.line, pack.at + ahead, pack.size, coefficients_follow);
  if (TakesCoefficients<Op> && !coefficients_follow) FetchCoefficients(plan, pack, stage);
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
    FoldGroups(op, share,
               Fold(op, stage, op.Identity(), share.last_leaf, share.continued ? share.end : 0,
                    index_at(share.last_leaf, line_start)),
               shared);
    if (pack.at > 0 || !pack.closed) {
      if (Warp() == 0) ChainPack(op, records, shared);
      __syncthreads();
    }
    if (share.begin < share.end) {
      const int leaf = (share.begin - share.line_start) / kLeafSize;
      carry.groups = FoldOfGroups(op, shared, thread - leaf, leaf / kLeavesPerGroup);
      if (leaf % kLeavesPerGroup != 0) carry.leaves = Settled(op, shared.leaves[thread - 1].fold);
    }
  }
  carry.tiles = share.line_start == 0 ? shared.tiles : shared.seed;
  if (plan.init.step != 0 && share.begin < share.end) {
    const int64_t line = pack.first + share.line_start / static_cast<uint32_t>(plan.length);
    carry.tiles = FreshCarry(op, plan, LineSequence(plan).Id(line)).tiles;
  }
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

// Whether each of the operand's strands, of this length, follows the one before.
inline bool LieEndToEnd(const ScanPlan& plan, const Operand& operand, int64_t length) {
  int64_t stride = (plan.reverse ? -operand.step : operand.step) * length;
  for (int axis = plan.strand_extents.rank - 1; axis >= 0; --axis) {
    if (operand.strides[axis] != stride) return false;
    stride *= plan.strand_extents.of[axis];
  }
  return true;
}

// Whether consecutive lines lie end to end, and a pack can start them.
template <class Op>
bool LinesCanShareAPack(const ScanPlan& plan) {
  const bool even = plan.offsets == nullptr;
  const int64_t slots = plan.length + plan.extra * plan.segments;
  // In reverse, the first index depends on the line's length.
  const bool same_first_index = even || plan.index_step > 0;
  // The lowest line reports an `init` that does not fit, but a pack only looks at its first.
  const bool checks_init = plan.overflow != nullptr && plan.init.data != nullptr && Checks<Op> &&
                           plan.shift != plan.extra && (plan.reverse || plan.init.step != 0);
  // A thread that has several lines starts them all alike.
  const bool can_start = plan.init.step == 0 || (even && plan.length > kLeafSize);
  // Other coefficients, such as one for each line, are fetched line by line.
  const bool can_load =
      LieEndToEnd(plan, plan.coefficients, plan.length) ||
      (even && plan.length >= kLeafSize && RowStageBytes(plan) <= kFetchingPackBytes);
  return plan.carry_in == nullptr && plan.carry_out == nullptr && (even || plan.inner == 1) &&
         can_start && can_load && same_first_index && !checks_init &&
         LieEndToEnd(plan, plan.input, plan.length) && LieEndToEnd(plan, plan.output, slots) &&
         LieEndToEnd(plan, plan.indices, slots);
}

// Without offsets, lines must fit a tile.
template <class Hot, class Op>
absl::Status LaunchPacks(const Op& op, const ScanPlan& plan, const Environment& environment) {
  using Records = Record<typename Op::State>;
  const int64_t elements = plan.strands * plan.length;
  int64_t packs =
      plan.offsets == nullptr ? CeilDiv<int64_t>(plan.strands, LinesInEvenPack(plan)) : 0;
  Buffer list;
  if (plan.offsets != nullptr) {
    const int window = plan.length / plan.segments < kTileSize / 2 ? kShortLinesWindow : kTileSize;
    packs = 2 * CeilDiv<int64_t>(elements, window);
    UPSWEEP_ASSIGN_OR_RETURN(list, Buffer::Allocate(packs * sizeof(Pack), environment));
    UPSWEEP_RETURN_IF_ERROR(Launch(ListPacks, {CeilDiv<int64_t>(packs, 128), 128}, environment,
                                   plan, window, packs, list.data<Pack>()));
  }
  // Whole tiles do not overlap, so their starts, divided by their size, all differ.
  const int64_t whole_tiles = plan.length > kTileSize ? elements / kTileSize : 0;
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer records,
                           Buffer::Filled(whole_tiles * sizeof(Records), 0, environment));
  if (plan.offsets != nullptr && (plan.totals.data != nullptr || plan.extra != 0)) {
    UPSWEEP_RETURN_IF_ERROR(Launch(EmptyLinesKernel<Op>,
                                   {CeilDiv<int64_t>(plan.lines(), kTileThreads), kTileThreads},
                                   environment, op, plan));
  }
  return Launch(PackKernel<Op, Hot>, {packs, kTileThreads, RowStageBytes(plan)}, environment, op,
                plan, Formats::Of(plan), list.data<const Pack>(), records.data<Records>(),
                TilesAhead(plan) * kTileSize, LieEndToEnd(plan, plan.coefficients, plan.length));
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PACK_KERNEL_CUH_
