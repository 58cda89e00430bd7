// A thread for each leaf: for long lines of any layout, with every option.
//
// Each line is cut into parts of 8, 16 or 32 leaves. A panel, the work of one block, is the same
// part of several neighbouring strands. A part learns its three prefixes from other parts' records:
//
//   leaves   from the part before it in its group, which publishes that prefix with its own leaves
//   groups   from the last part of each earlier group in its tile, which so publishes the group
//   tiles    from the last parts of the tiles before, as in look_back.cuh but from a fixed window

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_PANEL_KERNEL_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_PANEL_KERNEL_CUH_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/scan/cuda/leaf_stage.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/record.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

inline constexpr int kMostPanelLines = kPanelThreads / kGroupsPerTile;

// Parts are numbered across the strands first, and then down them by slots. Without offsets a slot
// is a part. With them, segment s owns the slots from start / slot_size + s * spare_slots on, which
// are enough for its parts if it is longer than kShortLine.
struct PanelLayout {
  LeafLayout stage;
  // Of a panel.
  int lines;
  SmallDivisor by_lines;
  // Of a part, which has 2^part_bits elements.
  int leaves;
  int part_bits;
  int64_t slots;
  int slot_bits;
  int spare_slots;
  // How many tiles a part looks back. That is at most `leaves`, and reaches an earlier block.
  int window;
  // Of strand 0, if there are no offsets.
  Line first;
  // With offsets, for each slot: its segment, or -1 if it is not in use.
  const int64_t* segments;

  __device__ __forceinline__ int64_t FirstSlot(const ScanPlan& plan, int64_t segment) const {
    return (plan.offsets[segment] >> slot_bits) + segment * spare_slots;
  }
};

static __global__ void ListSlots(const __grid_constant__ ScanPlan plan,
                                 const __grid_constant__ PanelLayout layout, int64_t* segments) {
  const int64_t slot = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (slot >= layout.slots) return;
  const auto first_slot = [&](int64_t segment) { return layout.FirstSlot(plan, segment); };
  const int64_t segment = LastAtMost(int64_t{0}, plan.segments, slot, first_slot);
  const int64_t length = plan.offsets[segment + 1] - plan.offsets[segment];
  const int64_t at = (slot - first_slot(segment)) << layout.part_bits;
  segments[slot] = length > kShortLine && at < length ? segment : -1;
}

struct Part {
  // It has no elements if the slot is not in use.
  Line line;
  // The position of the part's element 0; negative where a piece starts inside the part.
  int64_t at;
  // The tile's number, from that in which this call enters the line, up to the window.
  int tile;
  int16_t in_tile;
  // Whether it neither starts nor ends the line.
  bool is_inner;
  int64_t record;
};

// The block can load nothing until this is done.
__device__ __forceinline__ void FindPart(const ScanPlan& plan, const PanelLayout& layout,
                                         int64_t number, Part& part) {
  const int64_t slot = Quotient(number, plan.strands);
  const int64_t strand = number - slot * plan.strands;
  int64_t ordinal = slot;
  int64_t length = plan.length;
  if (plan.offsets == nullptr) {
    part.line = plan.Moved(layout.first, strand);
    part.record = number;
  } else {
    const int64_t segment = slot < layout.slots ? layout.segments[slot] : -1;
    if (segment < 0) {
      part = {};
      return;
    }
    ordinal -= layout.FirstSlot(plan, segment);
    part.line = plan.Locate(strand, segment);
    part.record = ((plan.offsets[segment] >> layout.part_bits) + ordinal) * plan.strands + strand;
    length = part.line.length;
  }
  const uint32_t entry = static_cast<uint32_t>(plan.position) % kTileSize;
  const uint64_t from_tile = (ordinal + (entry >> layout.part_bits)) << layout.part_bits;
  const int64_t at = part.at = static_cast<int64_t>(from_tile) - entry;
  part.tile = static_cast<int>(Min<uint64_t>(from_tile / kTileSize, layout.window + 1));
  part.in_tile = static_cast<int16_t>(from_tile % kTileSize >> layout.part_bits);
  part.is_inner = ordinal > 0 && at + (1 << layout.part_bits) < length;
  if (slot >= layout.slots) part = {};
}

template <class Op>
struct PanelShared {
  using State = typename Op::State;

  Part parts[kMostPanelLines];
  // For each part: what its line entered the call with, and then its prefixes. `leaves` ends up
  // with the part's own too.
  State tiles[kMostPanelLines];
  State groups[kMostPanelLines];
  State leaves[kMostPanelLines];
  // How many tiles before the last the nearest prefix is.
  int nearest[kMostPanelLines];
};

// Turns the leaves' aggregates into all three prefixes, and returns the thread's `leaves`. The
// thread has leaf k of part n. `joints` has what each thread hands to its part's first, which does
// the serial work. The whole block calls it.
template <class Op>
__device__ __forceinline__ typename Op::State ChainPart(const Op& op, const ScanPlan& plan,
                                                        const PanelLayout& layout, int n, int k,
                                                        DenseRecord<typename Op::State>* records,
                                                        Joint<Op>* joints,
                                                        PanelShared<Op>& shared) {
  using State = typename Op::State;
  const Part& part = shared.parts[n];
  const bool takes_part = part.line.length > 0 && k < layout.leaves;
  const bool leads = takes_part && k == 0;
  const int parts_in_group = kGroupSize >> layout.part_bits;
  const int parts_in_tile = kTileSize >> layout.part_bits;
  const bool is_followed = part.at + (1 << layout.part_bits) < part.line.length;
  const bool ends_tile = is_followed && part.in_tile == parts_in_tile - 1;
  const auto record = [&](int back) -> auto& { return records[part.record - back * plan.strands]; };
  const auto joint_of = [&](int leaf) -> Joint<Op>& { return joints[leaf * layout.lines + n]; };

  if (leads) {
    State leaves = shared.leaves[n];
    if (part.at > 0 && (part.in_tile & (parts_in_group - 1)) != 0) {
      leaves = record(1).Await(Published::kAggregate);
    }
    shared.leaves[n] = leaves = FoldInPlace(op, leaves, &joint_of(0), layout.leaves, layout.lines);
    if (is_followed && !ends_tile) record(0).Publish(leaves, Published::kAggregate);
  }
  __syncthreads();
  const State leaves = Settled(op, joints[threadIdx.x].fold);

  const int group = (part.in_tile << layout.part_bits) / kGroupSize;
  const int first = part.tile == 0 ? static_cast<int>(plan.position % kTileSize / kGroupSize) : 0;
  if (takes_part && k >= first && k < group) {
    joint_of(k).link = LinkOf(
        op, record(part.in_tile + 1 - (k + 1) * parts_in_group).Await(Published::kAggregate));
  }
  __syncthreads();
  if (leads) {
    State groups = shared.groups[n];
    UPSWEEP_NO_UNROLL
    for (int i = first; i < group; ++i) groups = Follow(op, groups, joint_of(i).link);
    shared.groups[n] = groups = Settled(op, groups);
    if (ends_tile) {
      shared.leaves[n] = groups = op.Combine(groups, shared.leaves[n]);
      // The second tile may be waiting in this block, and takes nothing less than a prefix.
      if (part.tile == 0) groups = op.Combine(shared.tiles[n], groups);
      record(0).Publish(groups, part.tile == 0 ? Published::kPrefix : Published::kAggregate);
    }
  }
  __syncthreads();

  const int window = Min(part.tile, layout.window);
  if (takes_part && k < window) {
    State state;
    Published mark = Published::kNothing;
    while (mark != Published::kPrefix && (mark == Published::kNothing || k == window - 1)) {
      mark = record(part.in_tile + 1 + k * parts_in_tile).Read(state);
    }
    if (mark == Published::kPrefix) {
      joint_of(k).fold = state;
      atomicMin(&shared.nearest[n], k);
    } else {
      joint_of(k).link = LinkOf(op, state);
    }
  }
  __syncthreads();
  if (leads && window > 0) {
    State tiles = joint_of(shared.nearest[n]).fold;
#pragma unroll(sizeof(State) <= 8 ? 8 : 2)
    for (int back = shared.nearest[n] - 1; back >= 0; --back)
      tiles = Follow(op, tiles, joint_of(back).link);
    shared.tiles[n] = tiles = Settled(op, tiles);
    if (ends_tile) record(0).Publish(op.Combine(tiles, shared.leaves[n]), Published::kPrefix);
  }
  __syncthreads();
  return leaves;
}

template <class Op, class Hot>
__global__ void __launch_bounds__(kPanelThreads, kPanelBlocks<Op, Hot>)
    PanelKernel(const Op op, const __grid_constant__ ScanPlan plan,
                const __grid_constant__ PanelLayout layout,
                DenseRecord<typename Op::State>* records) {
  __shared__ PanelShared<Op> shared;
  LeafStage<Op, Hot> stage(plan, layout.stage, SharedAddress(DynamicShared()));
  // They lie over the stage's tables, which are idle between the load and the store.
  auto* joints = reinterpret_cast<Joint<Op>*>(DynamicShared() + layout.stage.bytes);
  const int k = layout.by_lines.Quotient(threadIdx.x);
  const int n = threadIdx.x - k * layout.lines;
  if (k == 0) FindPart(plan, layout, int64_t{blockIdx.x} * layout.lines + n, shared.parts[n]);
  const Part& part = shared.parts[n];
  if (!__syncthreads_or(k == 0 && part.line.length > 0)) return;
  const auto own_leaf = [&] {
    const int64_t start = part.at + k * kLeafSize;
    const int64_t at = Max<int64_t>(start, 0);
    const int64_t count = Min(start + kLeafSize, part.line.length) - at;
    return Leaf{at, 0, k < layout.leaves ? static_cast<int>(Max<int64_t>(count, 0)) : 0};
  };

  stage.StartLoad(part.line, own_leaf());
  if (k == 0) {
    Carry<Op> carry = Carry<Op>::After(op, op.Identity());
    if (part.tile == 0 && part.line.length > 0) {
      carry = InitialCarry(op, plan, part.line.id);
      if (part.at <= 0) BeginLine(op, plan, part.line, carry);
    }
    shared.nearest[n] = layout.window;
    shared.tiles[n] = carry.tiles;
    shared.groups[n] = carry.groups;
    shared.leaves[n] = part.at <= 0 ? carry.leaves : op.Identity();
  }
  stage.FinishLoad();
  joints[threadIdx.x].link = LinkOf(op, FoldLeaf(op, stage, part.line, own_leaf(), part.is_inner));
  __syncthreads();

  const typename Op::State leaves = ChainPart(op, plan, layout, n, k, records, joints, shared);
  stage.Aim(part.line, own_leaf());
  WalkLeaf(op, stage, part.line, own_leaf(), part.is_inner, [&] {
    Carry<Op> carry = Carry<Op>::After(op, shared.tiles[n]);
    carry.groups = shared.groups[n];
    carry.leaves = leaves;
    return carry;
  });
  stage.Store(part.line, own_leaf());
}

inline PanelLayout LayOutPanels(const ScanPlan& plan, int most_bytes) {
  int threads = kPanelThreads;
  while (threads > 64 && threads * LeafBytes(plan) > most_bytes) {
    threads /= 2;
  }
  // Shorter parts make wider panels, but longer chains. A part must not wait for its own block.
  const int64_t columns = ColumnsOf(plan);
  int leaves = plan.strands >= kStrandsForQuarterParts ? 8
               : plan.strands >= kStrandsForHalfParts  ? 16
                                                       : 32;
  while (leaves > 8 && leaves * std::min<int64_t>(columns, kLeastPanelWidth) > threads) leaves /= 2;
  int lines = threads / leaves;
  if (leaves < kLeavesPerGroup) lines = static_cast<int>(std::min<int64_t>(lines, plan.strands));
  if (columns < lines) lines -= lines % columns;

  const int part_bits = std::countr_zero<unsigned>(leaves * kLeafSize);
  const int64_t entry = plan.position % (1 << part_bits);
  PanelLayout layout{
      .stage = LayOutLeaves(plan, lines, lines * leaves, kLeafSize, WritesInPlace(plan)),
      .lines = lines,
      .by_lines = SmallDivisor(lines),
      .leaves = leaves,
      .part_bits = part_bits,
      .slots = CeilDiv<int64_t>(entry + plan.length, 1 << part_bits),
      .window = static_cast<int>(std::clamp<int64_t>(kTilesInFlight / plan.strands, 1, leaves)),
      .first = plan.LocateStrand(0)};
  if (plan.offsets == nullptr) return layout;
  // A segment of over kShortLine elements has a whole slot of this size for each of its parts.
  const int short_bits = std::min(part_bits - 1, std::countr_zero<unsigned>(kShortLine));
  const bool has_spares = (plan.length >> part_bits) + plan.segments < plan.length >> short_bits;
  layout.spare_slots = has_spares ? 1 : 0;
  layout.slot_bits = has_spares ? part_bits : short_bits;
  layout.slots = (plan.length >> layout.slot_bits) + plan.segments * layout.spare_slots;
  return layout;
}

// Scans the lines that are longer than kShortLine.
template <class Hot, class Op>
absl::Status LaunchPanels(const Op& op, const ScanPlan& plan, const DeviceLimits& limits,
                          const Environment& environment) {
  using Records = DenseRecord<typename Op::State>;
  PanelLayout layout = LayOutPanels(plan, std::min(kPanelBytes, limits.shared_bytes / 2));
  Buffer segments;
  if (plan.offsets != nullptr) {
    UPSWEEP_ASSIGN_OR_RETURN(segments,
                             Buffer::Allocate(layout.slots * sizeof(int64_t), environment));
    layout.segments = segments.data<int64_t>();
    UPSWEEP_RETURN_IF_ERROR(Launch(ListSlots, {CeilDiv<int64_t>(layout.slots, 128), 128},
                                   environment, plan, layout, segments.data<int64_t>()));
  }
  // One for each part that another may follow.
  const int64_t followed =
      (plan.position % (1 << layout.part_bits) + plan.length - 1) >> layout.part_bits;
  UPSWEEP_ASSIGN_OR_RETURN(
      const Buffer records,
      Buffer::Filled(plan.strands * followed * sizeof(Records), 0, environment));
  return Launch(PanelKernel<Op, Hot>,
                {CeilDiv<int64_t>(plan.strands * layout.slots, layout.lines),
                 layout.stage.block_threads(), layout.stage.BlockBytes(sizeof(Joint<Op>))},
                environment, op, plan, layout, records.data<Records>());
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PANEL_KERNEL_CUH_
