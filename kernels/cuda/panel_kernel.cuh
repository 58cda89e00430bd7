// A warp for each group, a thread for each leaf: for long lines of any layout, with every option.
//
// A panel is the same group of several neighbouring strands. Its warps stage it together, so that
// columns are read and written by rows, and then each warp scans its own strand.

#ifndef UPSWEEP_KERNELS_CUDA_PANEL_KERNEL_CUH_
#define UPSWEEP_KERNELS_CUDA_PANEL_KERNEL_CUH_

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <type_traits>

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
  // The position in its tile at which this call enters each line.
  uint32_t in_tile;
};

// Scans whose indices pass 32 bits are given the converting Slot.
template <class Op, class Slot>
using PanelStage = Stage<Op, Slot, std::conditional_t<kConverts<Slot>, int64_t, int32_t>>;

// A warp's work.
struct Group {
  Line line;
  // The position of the group's element 0; negative where a piece starts inside the group.
  int64_t at;
  // The elements that are there.
  int begin;
  int end;
  // The group's number, counted from the start of the tile in which this call enters the line.
  int64_t number;
  int64_t record;

  __device__ __forceinline__ bool idle() const { return begin >= end; }
};

__device__ __forceinline__ void FindGroup(const ScanPlan& plan, const PanelLayout& layout,
                                          int64_t panel, uint32_t column, Group& group) {
  group = {};
  const int64_t slot = Quotient(panel, layout.across);
  const int64_t strand = (panel - slot * layout.across) * layout.width + column;
  if (slot >= layout.slots || strand >= plan.strands) return;
  int64_t start = 0;
  int64_t ordinal = slot;
  Line& line = group.line;
  if (plan.offsets == nullptr) {
    line = plan.LocateStrand(strand);
  } else {
    const int64_t segment = LastAtMost(int64_t{0}, plan.segments, (slot + 1) * kShortLine - 1,
                                       [&](int64_t s) { return plan.offsets[s]; });
    line = plan.Locate(strand, segment);
    start = plan.offsets[segment];
    ordinal -= start / kShortLine;
  }
  const int64_t at = ordinal * kGroupSize - layout.in_tile % kGroupSize;
  if (line.length <= kShortLine || at >= line.length) return;
  group = {line,
           at,
           static_cast<int>(Max<int64_t>(-at, 0)),
           static_cast<int>(Min<int64_t>(line.length - at, kGroupSize)),
           ordinal + layout.in_tile / kGroupSize,
           strand * layout.records_per_strand + start / kGroupSize + ordinal};
}

// Sets the carry's `groups` and `tiles` for the warp's group, whose aggregate is `total`.
template <class Op>
__device__ __forceinline__ void ChainGroup(const Op& op, const ScanPlan& plan, const Group& group,
                                           const Carry<Op>& initial,
                                           const typename Op::State& total,
                                           Record<typename Op::State>* own, Carry<Op>& carry) {
  const auto in_tile = static_cast<int>(group.number % kGroupsPerTile);
  const int64_t tile = group.number / kGroupsPerTile;
  const bool has_successor = group.at + kGroupSize < group.line.length;
  const bool ends_tile = in_tile == kGroupsPerTile - 1;
  if (has_successor && !ends_tile && Lane() == 0) own->Publish(total, Published::kAggregate);

  const int first = tile == 0 ? static_cast<int>(plan.position % kTileSize / kGroupSize) : 0;
  typename Op::State earlier = op.Identity();
  if (Lane() >= first && Lane() < in_tile)
    earlier = own[Lane() - in_tile].Await(Published::kAggregate);
  carry.groups = tile == 0 ? initial.groups : op.Identity();
  UPSWEEP_NO_UNROLL
  for (int lane = first; lane < in_tile; ++lane) {
    carry.groups = op.Combine(carry.groups, Shuffle(earlier, lane));
  }
  // One warp looks back for each tile; the others take the result from the tile before.
  if (has_successor && ends_tile) {
    carry.tiles =
        ChainTile(op, initial.tiles, op.Combine(carry.groups, total), own, kGroupsPerTile, tile);
  } else {
    carry.tiles = tile == 0 ? initial.tiles : own[-in_tile - 1].Await(Published::kPrefix);
  }
}

// What a block keeps for each warp. The block's first threads, one for each, do the serial parts.
template <class Op>
struct WarpShared {
  Group group;
  // What the line entered the call with. If the group ends the line, it becomes what the line
  // leaves with, with its last leaf still open.
  Carry<Op> carry;
  // First each leaf's aggregate, and then the fold of those before it; last, the fold of all.
  typename Op::State leaves[kLeavesPerGroup + 1];
};

// A lane's leaf of its warp's group.
struct LeafShare {
  int begin;
  int end;
  IndexCounter index;
  bool starts_line;

  __device__ __forceinline__ LeafShare(const ScanPlan& plan, const Group& group)
      : begin(Max(Lane() * kLeafSize, group.begin)),
        end(Min((Lane() + 1) * kLeafSize, group.end)),
        index{plan.IndexAt(group.line, group.at + begin), plan.index_step},
        starts_line(group.at + begin == 0 && begin < end) {}
};

// Replaces a staged group with its results. `leaf` is the lane's aggregate. The whole warp calls
// it.
template <class Op, class Slot>
__device__ __forceinline__ void WalkGroup(const Op& op, const ScanPlan& plan,
                                          const PanelStage<Op, Slot>& stage,
                                          const typename Op::State& leaf,
                                          Record<typename Op::State>* records,
                                          WarpShared<Op>& own) {
  const Group& group = own.group;
  Carry<Op> carry = Carry<Op>::After(op, op.Identity());
  ChainGroup(op, plan, group, own.carry, own.leaves[kLeavesPerGroup], records + group.record,
             carry);
  carry.leaves = own.leaves[Lane()];
  const auto [begin, end, index, starts_line] = LeafShare(plan, group);
  if (starts_line) {
    carry.leaf = own.carry.leaf;
    carry.running = own.carry.running;
  }
  __syncwarp();
  const bool ends_line = group.at + end == group.line.length && begin < end;
  if (ends_line) own.carry = {carry.tiles, carry.groups, carry.leaves, leaf, leaf, false};
  if (begin % kLeafSize == 0) carry.OpenLeaf(op);
  const uint64_t overflows = stage.Walk(op, carry, begin, end, index, NoLineStarts());
  if (overflows != 0) plan.ReportOverflow(group.line, group.at + begin + __ffsll(overflows) - 1);
  if (ends_line) {
    own.carry.running = carry.running;
    own.carry.overflowed = (overflows >> (end - begin - 1)) != 0;
  }
}

template <class Op, class Slot>
__global__ void __launch_bounds__(kPanelWidth<typename Op::State, Slot>* kWarpSize,
                                  kPanelBlocks<typename Op::State, Slot>)
    PanelKernel(const Op op, const __grid_constant__ ScanPlan plan, const PanelLayout layout,
                Record<typename Op::State>* records) {
  extern __shared__ uint4 planes[];
  __shared__ WarpShared<Op> shared[kPanelWidth<typename Op::State, Slot>];
  const auto stage_of = [&](uint32_t warp) {
    return PanelStage<Op, Slot>(
        plan, reinterpret_cast<std::byte*>(planes) + warp * layout.stage_bytes, kGroupSize);
  };
  const uint32_t thread = threadIdx.x;
  const auto width = static_cast<uint32_t>(layout.width);
  const uint32_t warps = width * layout.panels_per_block;
  if (thread < warps) {
    FindGroup(plan, layout, int64_t{blockIdx.x} * layout.panels_per_block + thread / width,
              thread % width, shared[thread].group);
  }
  __syncthreads();
  const auto for_served_warp = [&](const auto& work) {
    if (thread < warps && !shared[thread].group.idle()) work(shared[thread].group, shared[thread]);
  };

  // For staging, neighbouring threads take neighbouring strands.
  const uint32_t warp = thread / kWarpSize;
  const uint32_t first_warp = warp - warp % width;
  const uint32_t share = (thread - first_warp * kWarpSize) / width;
  const uint32_t moved_warp = first_warp + (thread - first_warp * kWarpSize) - share * width;
  const Group& moved = shared[moved_warp].group;
  stage_of(moved_warp).Load(0, moved.line, moved.at, moved.begin, moved.end, share);
  for_served_warp([&](const Group& group, WarpShared<Op>& served) {
    if (plan.carry_in != nullptr) {
      served.carry = static_cast<const Carry<Op>*>(plan.carry_in)[group.line.id];
    } else {
      served.carry = FreshCarry(op, plan, group.line.id);
    }
    if (group.at <= 0) BeginLine(op, plan, group.line, served.carry);
  });
  AwaitLoads();
  __syncthreads();

  WarpShared<Op>& own = shared[warp];
  const LeafShare part(plan, own.group);
  typename Op::State leaf = op.Identity();
  if (part.starts_line) leaf = own.carry.leaf;
  own.leaves[Lane()] = leaf = stage_of(warp).Fold(op, leaf, part.begin, part.end, part.index);
  __syncthreads();
  for_served_warp([&](const Group& group, WarpShared<Op>& served) {
    served.leaves[kLeavesPerGroup] = FoldInPlace<kLeavesPerGroup>(
        op, group.at <= 0 ? served.carry.leaves : op.Identity(), served.leaves);
  });
  __syncthreads();
  if (!own.group.idle()) WalkGroup<Op, Slot>(op, plan, stage_of(warp), leaf, records, own);
  __syncthreads();

  const auto end =
      static_cast<int>(Min<int64_t>(moved.end, plan.StoredResults(moved.line) - moved.at));
  if (!moved.idle()) stage_of(moved_warp).Store(0, moved.line, moved.at, moved.begin, end, share);
  for_served_warp([&](const Group& group, WarpShared<Op>& served) {
    if (group.at + group.end < group.line.length) return;
    const int64_t position = plan.position + group.line.length;
    if (position % kLeafSize == 0) served.carry.CloseLeaf(op, position);
    EndLine(op, plan, group.line, served.carry);
  });
}

// Scans the lines that are longer than kShortLine.
template <class Slot, class Op>
absl::Status LaunchPanels(const Op& op, const ScanPlan& plan, const DeviceLimits& limits,
                          const Environment& environment) {
  using Records = Record<typename Op::State>;
  PanelLayout layout{.in_tile = static_cast<uint32_t>(plan.position % kTileSize)};
  // The padding spreads a row of the panel over the banks.
  layout.stage_bytes = PanelStage<Op, Slot>::BytesFor(plan, kGroupSize) + 16;
  const int for_stages =
      limits.shared_bytes - kPanelWidth<typename Op::State, Slot> * sizeof(WarpShared<Op>) - 64;
  const int warps =
      std::min(kPanelWidth<typename Op::State, Slot>, for_stages / layout.stage_bytes);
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
