// A warp for each group, a thread for each leaf: for long lines of any layout, with every option.
//
// A panel is the same group of several neighbouring strands. Its warps stage it together, so that
// columns are read and written by rows, and then each warp scans its own strand.

#ifndef UPSWEEP_KERNELS_CUDA_PANEL_KERNEL_CUH_
#define UPSWEEP_KERNELS_CUDA_PANEL_KERNEL_CUH_

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/cuda/look_back.cuh"
#include "upsweep/kernels/cuda/stage.cuh"
#include "upsweep/kernels/cuda/tuning.h"
#include "upsweep/kernels/scan_plan.h"

namespace upsweep::kernels::cuda {

// Panels are numbered across the strands first, and then down them by `slots`. Without offsets a
// slot is a group. With them, a segment owns the slots from start / kShortLine to end / kShortLine,
// which are enough for its groups if it is longer than kShortLine, and need no table to be found.
struct PanelLayout {
  int width;
  int panels_per_block;
  int64_t across;
  int64_t slots;
  // A record for each whole group of a strand. Those of a tile's last group hold the tile.
  int64_t records_per_strand;
  // Shared memory for one warp.
  int stage_bytes;
};

// A warp's work.
struct Group {
  Line line;
  // The position of the group's element 0; negative where a piece starts inside the group.
  int64_t at;
  // The elements that are there. Empty for an idle warp.
  int begin;
  int end;
  // The group's number, counted from the start of the tile in which this call enters the line.
  int64_t number;
  int64_t record;
};

__device__ __forceinline__ Group FindGroup(const ScanPlan& plan, const PanelLayout& layout,
                                           int64_t panel, int column) {
  const int64_t slot = Quotient(panel, layout.across);
  const int64_t strand = (panel - slot * layout.across) * layout.width + column;
  if (slot >= layout.slots || strand >= plan.strands) return {};
  int64_t segment = 0;
  if (plan.offsets != nullptr) {
    segment = LastAtMost(int64_t{0}, plan.segments, (slot + 1) * kShortLine - 1,
                         [&](int64_t s) { return plan.offsets[s]; });
  }
  const int64_t start = plan.SegmentStart(segment);
  const int64_t ordinal = slot - start / kShortLine;
  Group group{plan.Locate(strand, segment), ordinal * kGroupSize - plan.position % kGroupSize};
  if (group.line.length <= kShortLine || group.at >= group.line.length) return {};
  group.begin = static_cast<int>(Max<int64_t>(-group.at, 0));
  group.end = static_cast<int>(Min<int64_t>(group.line.length - group.at, kGroupSize));
  group.number = ordinal + plan.position % kTileSize / kGroupSize;
  group.record = strand * layout.records_per_strand + start / kGroupSize + ordinal;
  return group;
}

// Sets the carry's `groups` and `tiles` for the warp's group, whose aggregate is `total`. On entry
// they hold what the line starts from.
template <class Op>
__device__ __forceinline__ void ChainGroup(const Op& op, const ScanPlan& plan, const Group& group,
                                           const typename Op::State& total,
                                           Record<typename Op::State>* own, Carry<Op>& carry) {
  const auto in_tile = static_cast<int>(group.number % kGroupsPerTile);
  const int64_t tile = group.number / kGroupsPerTile;
  const bool has_successor = group.at + kGroupSize < group.line.length;
  const bool ends_tile = in_tile == kGroupsPerTile - 1;
  if (has_successor && !ends_tile && Lane() == 0) own->Publish(total, Published::kAggregate);

  const int first = tile == 0 ? static_cast<int>(plan.position % kTileSize / kGroupSize) : 0;
  typename Op::State earlier = op.Identity();
  if (Lane() >= first && Lane() < in_tile) {
    while (own[Lane() - in_tile].Read(earlier) == Published::kNothing) {
    }
  }
  if (tile > 0) carry.groups = op.Identity();
  for (int lane = first; lane < in_tile; ++lane) {
    carry.groups = op.Combine(carry.groups, Shuffle(earlier, lane));
  }
  carry.tiles = ChainTile<1>(op, carry.tiles, op.Combine(carry.groups, total),
                             has_successor && ends_tile ? own : nullptr, own - in_tile - 1,
                             kGroupsPerTile, tile);
}

// Replaces a staged group with its results. The whole warp calls it.
template <class Op, class Slot>
__device__ __forceinline__ void ScanGroup(const Op& op, const ScanPlan& plan, const Group& group,
                                          const Stage<Op, Slot, int64_t>& stage,
                                          Record<typename Op::State>* records) {
  using State = typename Op::State;
  const int begin = Max(Lane() * kLeafSize, group.begin);
  const int end = Min((Lane() + 1) * kLeafSize, group.end);
  const IndexCounter index{plan.IndexAt(group.line, group.at + begin), plan.reverse ? -1 : 1};
  const bool starts_line = group.at + begin == 0 && begin < end;

  const State aggregate =
      stage.Fold(op, starts_line ? InitialCarry(op, plan, group.line.id).leaf : op.Identity(),
                 begin, end, index);
  Carry<Op> carry = InitialCarry(op, plan, group.line.id);
  if (starts_line) BeginLine(op, plan, group.line, carry);
  State total = group.at <= 0 ? carry.leaves : op.Identity();
#pragma unroll(sizeof(State) <= 8 ? kLeavesPerGroup : 4)
  for (int lane = 0; lane < kLeavesPerGroup; ++lane) {
    if (lane == Lane()) carry.leaves = total;
    total = op.Combine(total, Shuffle(aggregate, lane));
  }
  ChainGroup(op, plan, group, total, records + group.record, carry);

  if (!starts_line) carry.leaf = op.Identity();
  if (begin % kLeafSize == 0) carry.OpenLeaf(op);
  const uint64_t overflows = stage.Walk(op, carry, begin, end, index, NoLineStarts());
  if (overflows != 0) plan.ReportOverflow(group.line, group.at + begin + __ffsll(overflows) - 1);
  if (begin < end && group.at + end == group.line.length) {
    carry.overflowed = (overflows >> (end - begin - 1)) != 0;
    // The same State that the walk came to, which lets the compiler drop its unused work there.
    carry.leaf = aggregate;
    if (end % kLeafSize == 0) carry.CloseLeaf(op, plan.position + group.line.length);
    EndLine(op, plan, group.line, carry);
  }
}

template <class Op, class Slot>
__global__ void __launch_bounds__(kPanelWidth<Slot>* kWarpSize,
                                  kBlocksToHold<typename Op::State, Slot> * 8 / kPanelWidth<Slot>)
    PanelKernel(const Op op, const __grid_constant__ ScanPlan plan, const PanelLayout layout,
                Record<typename Op::State>* records) {
  extern __shared__ uint4 shared[];
  __shared__ Group groups[kPanelWidth<Slot>];
  const auto stage_of = [&](int warp) {
    return Stage<Op, Slot, int64_t>(
        plan, reinterpret_cast<std::byte*>(shared) + warp * layout.stage_bytes, kGroupSize);
  };
  const int warps = layout.width * layout.panels_per_block;
  const auto thread = static_cast<int>(threadIdx.x);
  if (thread < warps) {
    groups[thread] = FindGroup(
        plan, layout, int64_t{blockIdx.x} * layout.panels_per_block + thread / layout.width,
        thread % layout.width);
  }
  __syncthreads();

  // For staging, neighbouring threads take neighbouring strands.
  const int warp = thread / kWarpSize;
  const int first_warp = warp - warp % layout.width;
  const int moved_warp = first_warp + (thread - first_warp * kWarpSize) % layout.width;
  const int share = (thread - first_warp * kWarpSize) / layout.width;
  const Group& moved = groups[moved_warp];
  stage_of(moved_warp).Load(0, moved.line, moved.at, moved.begin, moved.end, share);
  AwaitLoads();
  __syncthreads();

  if (groups[warp].begin < groups[warp].end) {
    ScanGroup(op, plan, groups[warp], stage_of(warp), records);
  }
  __syncthreads();
  const auto end =
      static_cast<int>(Min<int64_t>(moved.end, plan.StoredResults(moved.line) - moved.at));
  stage_of(moved_warp).Store(0, moved.line, moved.at, moved.begin, end, share);
}

// Scans the lines that are longer than kShortLine.
template <class Slot, class Op>
absl::Status LaunchPanels(const Op& op, const ScanPlan& plan, const DeviceLimits& limits,
                          const Environment& environment) {
  using Records = Record<typename Op::State>;
  PanelLayout layout{};
  // The padding spreads a row of the panel over the banks.
  layout.stage_bytes = Stage<Op, Slot, int64_t>::BytesFor(plan, kGroupSize) + 16;
  const int warps =
      std::min<int>(kPanelWidth<Slot>, limits.shared_bytes / (layout.stage_bytes + sizeof(Group)));
  layout.width =
      std::abs(plan.input.step) <= 1
          ? 1
          : static_cast<int>(std::clamp<int64_t>(
                plan.strand_extents.of[std::max(plan.strand_extents.rank - 1, 0)], 1, warps));
  layout.panels_per_block = warps / layout.width;
  layout.across = CeilDiv<int64_t>(plan.strands, layout.width);
  const int64_t groups = CeilDiv<int64_t>(plan.position % kGroupSize + plan.length, kGroupSize);
  layout.slots = plan.offsets != nullptr ? plan.length / kShortLine : groups;
  layout.records_per_strand = groups - 1;

  UPSWEEP_ASSIGN_OR_RETURN(
      const Buffer records,
      Buffer::Filled(plan.strands * layout.records_per_strand * sizeof(Records), 0, environment));
  const int used = layout.width * layout.panels_per_block;
  return Launch(PanelKernel<Op, Slot>,
                {CeilDiv<int64_t>(layout.across * layout.slots, layout.panels_per_block),
                 used * kWarpSize, used * layout.stage_bytes},
                environment, op, plan, layout, records.data<Records>());
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_PANEL_KERNEL_CUH_
