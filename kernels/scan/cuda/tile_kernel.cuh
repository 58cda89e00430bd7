// The fast path for long rows: a block for each tile, a thread for each leaf.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_TILE_KERNEL_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_TILE_KERNEL_CUH_

#include <algorithm>
#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/scan/cuda/look_back.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/relay.cuh"
#include "upsweep/kernels/scan/cuda/row_stage.cuh"
#include "upsweep/kernels/scan/cuda/tile_place.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

template <class Op>
struct TileShared {
  // Kept here, where it costs no registers.
  TilePlace place;
  // Where the results that have a slot end.
  int stored;
  // The fold of the leaves before each in its group, and for a serial fold first its aggregate. The
  // padding puts the groups in different banks.
  Joint<Op> leaves[kGroupsPerTile][kLeavesPerGroup + 1];
  Joint<Op> groups[kGroupsPerTile];
  // First what the line entered the call with, and then the fold of all before this tile.
  typename Op::State tiles;
  unsigned rest;
};

// What a group of the tile has had before this call.
template <class Op>
__device__ __forceinline__ typename Op::State CarriedLeaves(const Op& op, const ScanPlan& plan,
                                                            const TilePlace& place, int group) {
  if (plan.carry_in == nullptr || place.earlier != 0 || group != place.begin / kGroupSize)
    return op.Identity();
  return static_cast<const Carry<Op>*>(plan.carry_in)[place.line.id].leaves;
}

// Turns the leaves' aggregates into all three prefixes. One warp calls it. If the operator
// associates, each warp has already folded its group.
template <class Op>
__device__ __forceinline__ void FindPrefixes(const Op& op, const ScanPlan& plan,
                                             const TileLayout& layout, uint32_t earlier,
                                             RelayRecords<typename Op::State> records,
                                             TileShared<Op>& shared) {
  using State = typename Op::State;
  const auto* carries = earlier == 0 ? static_cast<const Carry<Op>*>(plan.carry_in) : nullptr;
  if (!Associates<Op> && Lane() < kGroupsPerTile) {
    const State leaves = CarriedLeaves(op, plan, shared.place, Lane());
    shared.groups[Lane()].link =
        LinkOf(op, FoldInPlace(op, leaves, shared.leaves[Lane()], kLeavesPerGroup));
  }
  __syncwarp();
  State aggregate = op.Identity();
  if (Lane() == 0) {
    if (carries != nullptr) aggregate = carries[shared.place.line.id].groups;
    aggregate = FoldInPlace(op, aggregate, shared.groups, kGroupsPerTile);
  }
  State before = shared.tiles;
  const uint32_t tiles = shared.place.tiles;
  const bool has_relay = tiles > layout.look_back_tiles;
  const uint32_t record = shared.place.record;
  Record<State>* own = records.from_tiles + record;
  if (tiles > 1 && (!has_relay || earlier == 0)) {
    before = ChainTile(op, before, aggregate, own,
                       layout.across && layout.relays == 0 ? static_cast<int>(plan.strands) : 1,
                       earlier);
  } else if (has_relay && Lane() == 0) {
    own->Publish(aggregate, Published::kAggregate);
    if (!plan.NeedsOnlyEnds() || earlier + 1 == tiles)
      before = records.to_tiles[record].Await(Published::kPrefix);
  }
  __syncwarp();
  if (Lane() == 0) shared.tiles = before;
}

// The lines are dealt to the relays, each of which serves its long ones in the order of their
// slots.
template <class Hot, bool kRagged, class Op>
__device__ __forceinline__ void RelayLines(const Op& op, const ScanPlan& plan,
                                           const TileLayout& layout,
                                           RelayRecords<typename Op::State> records) {
  if (threadIdx.x == 0 && layout.relays == 1) atomicExch(records.place, Place());
  const auto relay = [&](uint32_t first, uint32_t tiles) {
    Relay<kRelayRows<Op, Hot>>(op, records, first, tiles,
                               RelayLead(layout.formats.For<Hot>().cell_size));
  };
  if (!kRagged) return relay(blockIdx.x * layout.slots_per_strand, layout.slots_per_strand);
  const auto strands = static_cast<uint32_t>(plan.strands);
  const auto lines = static_cast<uint32_t>(plan.lines());
  for (uint32_t next = blockIdx.x; next < lines;) {
    const uint32_t number = next + Lane() * layout.relays;
    const uint32_t segment = Min(number, lines - 1) / strands;
    const uint32_t first = number % strands * layout.slots_per_strand + FirstSlot(plan, segment);
    const uint32_t tiles = TilesOf(plan.offsets[segment + 1] - plan.offsets[segment]);
    const int lane = FirstLane(number < lines && tiles > layout.look_back_tiles);
    next += Min(lane + 1, kWarpSize) * layout.relays;
    if (lane == kWarpSize) continue;
    relay(Shuffle(first, lane), Shuffle(tiles, lane));
    __syncthreads();
  }
}

// If there are relays, they are the first blocks. Asking for offsets at run time would cost other
// rows up to a sixth of their speed.
template <class Op, class Hot, bool kRagged>
__global__ void __launch_bounds__(kTileThreads, kTileBlocks<Op, Hot>)
    TileKernel(const Op op, const __grid_constant__ ScanPlan plan, const TileLayout layout,
               const RelayRecords<typename Op::State> records) {
  __shared__ TileShared<Op> shared;
  if (blockIdx.x < layout.relays) return RelayLines<Hot, kRagged>(op, plan, layout, records);
  RowStage<Op, Hot> stage(plan, layout.formats, SharedAddress(DynamicShared()));
  const uint32_t slot = blockIdx.x - layout.relays;
  const TilePlace own(plan, layout, slot, kRagged);
  if (threadIdx.x == 0) shared.place = own;
  stage.StartLoad(own.line, own.at, own.begin, own.end);
  if (threadIdx.x == 0) {
    const TilePlace& place = shared.place;
    shared.stored =
        static_cast<int>(Min<int64_t>(plan.StoredResults(place.line) - place.at, place.end));
    shared.rest = layout.relays == 1 ? RestNanoseconds(records, gridDim.x - blockIdx.x) : 0;
    shared.tiles = op.Identity();
    if (place.earlier == 0) {
      const Carry<Op> carry = InitialCarry(op, plan, place.line.id);
      shared.tiles = carry.tiles;
      BeginLine(op, plan, place.line, carry);
      if (kRagged && place.line.length == 0) WriteTotal(op, plan, place.line, carry);
    }
  } else if (Warp() == 1 && layout.ahead != 0 && blockIdx.x + layout.ahead < gridDim.x) {
    const TilePlace later(plan, layout, slot + layout.ahead, kRagged);
    if (Lane() == 0) stage.Prefetch(later.line, later.at + later.begin, later.end - later.begin);
  }
  if (kRagged && own.end <= 0) return;
  stage.FinishLoad();
  __syncwarp();
  const typename Op::State leaf =
      FoldLeaf(op, stage, {own.line.id, kRagged ? own.line.length : plan.length}, own.OwnLeaf(),
               own.is_inner);
  if constexpr (Associates<Op>) {
    typename Op::State group = CarriedLeaves(op, plan, own, Warp());
    shared.leaves[Warp()][Lane()].fold = FoldAsTree(op, leaf, group);
    if (Lane() == 0) shared.groups[Warp()].link = group;
  } else {
    shared.leaves[Warp()][Lane()].link = LinkOf(op, leaf);
  }
  __syncthreads();
  if (Warp() == 0) FindPrefixes(op, plan, layout, shared.place.earlier, records, shared);
  __syncthreads();

  const TilePlace& place = shared.place;
  WalkLeaf(op, stage, place.line, place.OwnLeaf(), place.is_inner, [&] {
    Carry<Op> carry = Carry<Op>::After(op, shared.tiles);
    carry.groups = Settled(op, shared.groups[Warp()].fold);
    carry.leaves = Settled(op, shared.leaves[Warp()][Lane()].fold);
    return carry;
  });
  __syncwarp();
  stage.Store(place.line, place.at, place.begin, shared.stored);
  if (shared.rest != 0) __nanosleep(shared.rest);
}

template <class Hot, class Op>
absl::Status LaunchTiles(const Op& op, const ScanPlan& plan, const DeviceLimits& limits,
                         const Environment& environment) {
  using State = typename Op::State;
  using Records = Record<State>;
  const bool ragged = plan.offsets != nullptr;
  const auto longest = CeilDiv<int64_t>(plan.position % kTileSize + plan.length, kTileSize);
  const int64_t slots_per_strand = ragged ? plan.length / kTileSize + plan.segments : longest;
  const int64_t slots = plan.strands * slots_per_strand;
  const int most_relays = std::min(kLookBackRows, limits.multiprocessors / 2);
  const int64_t look_back_tiles = plan.strands >= most_relays ? longest
                                  : ragged                    ? kRaggedLookBackTiles
                                                              : kLookBackTiles;
  // Lines that run at the same time, in different strands, never share a relay.
  const int64_t relays_per_strand = std::clamp<int64_t>(
      std::min(kRelaysForSegments, most_relays) / plan.strands, 1, plan.segments);
  const int64_t relays = longest > look_back_tiles ? plan.strands * relays_per_strand : 0;
  const int64_t sent = longest > 1 ? slots : 0;
  // With room for a relay's last turn, which reads on, and for its place.
  const int64_t returned = relays > 0 ? slots + kRelayRows<Op, Hot> * kWarpSize : 0;
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer buffer,
                           Buffer::Filled((sent + returned) * sizeof(Records), 0, environment));
  Records* records = buffer.data<Records>();
  const Formats formats = Formats::Of(plan);
  // Cheap scans of wide elements gain more by reading memory in order.
  const bool across =
      relays > 0 || longest > kInOrderTiles || sizeof(State) > 8 || formats.cell_size < 8;
  return Launch(ragged ? TileKernel<Op, Hot, true> : TileKernel<Op, Hot, false>,
                {slots + relays, kTileThreads,
                 std::max(RowStageBytes(plan), kRelayBytes<kRelayRows<Op, Hot>, Op>)},
                environment, op, plan,
                TileLayout{formats, static_cast<uint32_t>(slots_per_strand),
                           static_cast<uint32_t>(relays), static_cast<uint32_t>(look_back_tiles),
                           across, plan.LocateStrand(0), static_cast<uint32_t>(TilesAhead(plan))},
                RelayRecords<State>{records, records + sent,
                                    reinterpret_cast<unsigned*>(records + sent + slots)});
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_TILE_KERNEL_CUH_
