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
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// How a line's tiles are chained.
enum class Chaining : uint8_t { kNone, kLookBack, kRelay };

struct TileLayout {
  Formats formats;
  uint32_t tiles_per_line;
  Chaining chaining;
  // Whether tiles are numbered across the lines first, so that those of one line run far apart.
  bool across;
  // Of strand 0.
  Line first;
  uint32_t ahead;
};

// A tile's line, and its number in that.
struct TilePlace {
  TilePlace() = default;
  __device__ __forceinline__ TilePlace(const ScanPlan& plan, const TileLayout& layout,
                                       uint32_t tile) {
    const uint32_t minor =
        layout.across ? static_cast<uint32_t>(plan.strands) : layout.tiles_per_line;
    const uint32_t major = minor == 1 ? tile : tile / minor;
    const uint32_t rest = tile - major * minor;
    const uint32_t strand = layout.across ? rest : major;
    line = strand == 0 ? layout.first : plan.Moved(layout.first, strand);
    earlier = layout.across ? major : rest;
    const auto entry = static_cast<int>(static_cast<uint32_t>(plan.position) % kTileSize);
    at = int64_t{earlier} * kTileSize - entry;
    begin = earlier == 0 ? entry : 0;
    end = static_cast<int>(Min<int64_t>(plan.length - at, kTileSize));
    is_inner = earlier != 0 && earlier + 1 != layout.tiles_per_line;
  }

  __device__ __forceinline__ Leaf OwnLeaf() const {
    const int first = Max<int>(threadIdx.x * kLeafSize, begin);
    return {at + first, first, Min<int>((threadIdx.x + 1) * kLeafSize, end)};
  }

  Line line;
  uint32_t earlier;
  bool is_inner;
  // Elements [begin, end) of the tile are there, and element 0 has position `at`.
  int64_t at;
  int begin;
  int end;
};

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
                                             const TileLayout& layout, uint32_t tile,
                                             uint32_t earlier,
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
  // A relay reads its line's records side by side. Look-back is quicker with them apart.
  if (layout.chaining == Chaining::kRelay)
    tile = static_cast<uint32_t>(shared.place.line.id) * layout.tiles_per_line + earlier;
  Record<State>* own = records.from_tiles + tile;
  if (layout.chaining == Chaining::kLookBack ||
      (layout.chaining == Chaining::kRelay && earlier == 0)) {
    before = ChainTile(op, before, aggregate, own,
                       layout.across ? static_cast<int>(plan.strands) : 1, earlier);
  } else if (layout.chaining == Chaining::kRelay && Lane() == 0) {
    own->Publish(aggregate, Published::kAggregate);
    if (!plan.NeedsOnlyEnds() || earlier + 1 == layout.tiles_per_line)
      before = records.to_tiles[tile].Await(Published::kPrefix);
  }
  __syncwarp();
  if (Lane() == 0) shared.tiles = before;
}

// If there are relays, they are the first blocks.
template <class Op, class Hot>
__global__ void __launch_bounds__(kTileThreads, kTileBlocks<Op, Hot>)
    TileKernel(const Op op, const __grid_constant__ ScanPlan plan, const TileLayout layout,
               const RelayRecords<typename Op::State> records) {
  __shared__ TileShared<Op> shared;
  const bool has_relay = layout.chaining == Chaining::kRelay;
  const uint32_t relays = has_relay ? static_cast<uint32_t>(plan.strands) : 0;
  if (blockIdx.x < relays) {
    return Relay<kRelayRows<Op, Hot>>(op, records, relays, layout.tiles_per_line,
                                      RelayLead(layout.formats.For<Hot>().cell_size));
  }
  RowStage<Op, Hot> stage(plan, layout.formats, SharedAddress(DynamicShared()));
  const uint32_t tile = blockIdx.x - relays;
  const TilePlace own(plan, layout, tile);
  if (threadIdx.x == 0) shared.place = own;
  stage.StartLoad(own.line, own.at, own.begin, own.end);
  if (threadIdx.x == 0) {
    const TilePlace& place = shared.place;
    shared.stored =
        static_cast<int>(Min<int64_t>(plan.StoredResults(place.line) - place.at, place.end));
    shared.rest = has_relay ? RestNanoseconds(records, gridDim.x - blockIdx.x) : 0;
    shared.tiles = op.Identity();
    if (place.earlier == 0) {
      const Carry<Op> carry = InitialCarry(op, plan, place.line.id);
      shared.tiles = carry.tiles;
      BeginLine(op, plan, place.line, carry);
    }
  } else if (threadIdx.x == kWarpSize && layout.ahead != 0 &&
             blockIdx.x + layout.ahead < gridDim.x) {
    const TilePlace later(plan, layout, tile + layout.ahead);
    stage.Prefetch(later.line, later.at + later.begin, later.end - later.begin);
  }
  stage.FinishLoad();
  __syncwarp();
  const typename Op::State leaf =
      FoldLeaf(op, stage, {own.line.id, plan.length}, own.OwnLeaf(), own.is_inner);
  if constexpr (Associates<Op>) {
    typename Op::State group = CarriedLeaves(op, plan, own, Warp());
    shared.leaves[Warp()][Lane()].fold = FoldAsTree(op, leaf, group);
    if (Lane() == 0) shared.groups[Warp()].link = group;
  } else {
    shared.leaves[Warp()][Lane()].link = LinkOf(op, leaf);
  }
  __syncthreads();
  if (Warp() == 0) FindPrefixes(op, plan, layout, tile, shared.place.earlier, records, shared);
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
  const auto tiles_per_line = CeilDiv<int64_t>(plan.position % kTileSize + plan.length, kTileSize);
  const int64_t tiles = plan.strands * tiles_per_line;
  const bool looks_back = tiles_per_line <= kLookBackTiles ||
                          plan.strands >= std::min(kLookBackRows, limits.multiprocessors / 2);
  const Chaining chaining = tiles_per_line == 1 ? Chaining::kNone
                            : looks_back        ? Chaining::kLookBack
                                                : Chaining::kRelay;
  const int64_t sent = chaining != Chaining::kNone ? tiles : 0;
  // With one more, for the relay's place.
  const int64_t returned = chaining == Chaining::kRelay ? tiles + 1 : 0;
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer records,
                           Buffer::Filled((sent + returned) * sizeof(Records), 0, environment));
  const Formats formats = Formats::Of(plan);
  // Cheap scans of wide elements gain more by reading memory in order.
  const bool across = chaining == Chaining::kRelay || tiles_per_line > kInOrderTiles ||
                      sizeof(State) > 8 || formats.cell_size < 8;
  return Launch(
      TileKernel<Op, Hot>,
      {tiles + (returned > 0 ? plan.strands : 0), kTileThreads,
       std::max(RowStageBytes(plan), kRelayBytes<kRelayRows<Op, Hot>, Op>)},
      environment, op, plan,
      TileLayout{formats, static_cast<uint32_t>(tiles_per_line), chaining, across,
                 plan.LocateStrand(0), static_cast<uint32_t>(TilesAhead(plan))},
      RelayRecords<State>{records.data<Records>(), records.data<Records>() + sent,
                          reinterpret_cast<unsigned*>(records.data<Records>() + sent + tiles)});
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_TILE_KERNEL_CUH_
