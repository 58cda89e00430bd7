// The fast path for long rows: a block for each tile, a thread for each leaf.

#ifndef UPSWEEP_KERNELS_CUDA_TILE_KERNEL_CUH_
#define UPSWEEP_KERNELS_CUDA_TILE_KERNEL_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/cuda/look_back.cuh"
#include "upsweep/kernels/cuda/relay.cuh"
#include "upsweep/kernels/cuda/stage.cuh"
#include "upsweep/kernels/cuda/tuning.h"
#include "upsweep/kernels/scan_plan.h"

namespace upsweep::kernels::cuda {

template <class State>
struct TileShared {
  // Kept here, where it costs no registers.
  Line line;
  // First each leaf's aggregate, and then the fold of those before it in its group. The padding
  // puts the groups in different banks.
  State leaves[kGroupsPerTile][kLeavesPerGroup + 1];
  State groups[kGroupsPerTile];
  State tiles;
  unsigned rest;
};

// How a line's tiles are chained.
enum class Chaining : uint8_t { kNone, kLookBack, kRelay };

struct TileLayout {
  uint32_t tiles_per_line;
  Chaining chaining;
};

// Turns the leaves' aggregates into all three prefixes. One warp calls it.
template <class Op>
__device__ __forceinline__ void FindPrefixes(const Op& op, const ScanPlan& plan,
                                             const TileLayout& layout, uint32_t tile,
                                             uint32_t earlier,
                                             RelayRecords<typename Op::State> records,
                                             TileShared<typename Op::State>& shared) {
  using State = typename Op::State;
  if (Lane() < kGroupsPerTile) {
    shared.groups[Lane()] = FoldInPlace<kLeavesPerGroup>(op, op.Identity(), shared.leaves[Lane()]);
  }
  __syncwarp();
  State aggregate = op.Identity();
  if (Lane() == 0) aggregate = FoldInPlace<kGroupsPerTile>(op, aggregate, shared.groups);
  State before = op.Identity();
  if (earlier == 0) before = FreshCarry(op, plan, shared.line.id).tiles;
  Record<State>* own = records.from_tiles + tile;
  if (layout.chaining == Chaining::kLookBack ||
      (layout.chaining == Chaining::kRelay && earlier == 0)) {
    before = ChainTile(op, before, aggregate, own, 1, earlier);
  } else if (layout.chaining == Chaining::kRelay && Lane() == 0) {
    own->Publish(aggregate, Published::kAggregate);
    before = records.to_tiles[tile].Await(Published::kPrefix);
  }
  if (Lane() == 0) shared.tiles = before;
}

// If there is a relay, it is block 0.
template <class Op, class Slot>
__global__ void __launch_bounds__(kTileThreads, kTileBlocks<typename Op::State, Slot>)
    TileKernel(const Op op, const __grid_constant__ ScanPlan plan, const TileLayout layout,
               const RelayRecords<typename Op::State> records) {
  extern __shared__ uint4 planes[];
  __shared__ TileShared<typename Op::State> shared;
  constexpr int kRows = kRelayRows<typename Op::State, Slot>;
  static_assert(kRows * sizeof(typename Op::State) <= kLeafSize * sizeof(Slot));
  const bool has_relay = layout.chaining == Chaining::kRelay;
  if (has_relay && blockIdx.x == 0) {
    return Relay<kGroupsPerTile, kRows>(op, records, gridDim.x - 1, planes);
  }
  const Stage<Op, Slot, int32_t> stage(plan, reinterpret_cast<std::byte*>(planes), kTileSize);
  const uint32_t tile = blockIdx.x - (has_relay ? 1 : 0);
  const uint32_t strand = tile / layout.tiles_per_line;
  const uint32_t earlier = tile - strand * layout.tiles_per_line;
  const int64_t at = int64_t{earlier} * kTileSize;
  const auto size = static_cast<int>(Min<int64_t>(plan.length - at, kTileSize));
  const auto warp = static_cast<int>(threadIdx.x / kWarpSize);
  const int group = warp * kGroupSize;
  const auto begin = static_cast<int>(threadIdx.x * kLeafSize);
  const int end = Min(begin + kLeafSize, size);

  const Line line = plan.LocateStrand(strand);
  stage.Load(group, line, at + group, 0, Min(size - group, kGroupSize), Lane());
  if (threadIdx.x == 0) {
    shared.line = line;
    shared.rest = has_relay ? RestNanoseconds(records, gridDim.x - blockIdx.x) : 0;
  }
  const IndexCounter index{plan.IndexAt(line, at + begin), plan.index_step};
  AwaitLoads();
  __syncwarp();
  shared.leaves[warp][Lane()] = stage.Fold(op, op.Identity(), begin, end, index);
  __syncthreads();
  if (warp == 0) FindPrefixes(op, plan, layout, tile, earlier, records, shared);
  __syncthreads();

  Carry<Op> carry = Carry<Op>::After(op, shared.tiles);
  carry.groups = shared.groups[warp];
  carry.leaves = shared.leaves[warp][Lane()];
  carry.OpenLeaf(op);
  const uint64_t overflows = stage.Walk(op, carry, begin, end, index, NoLineStarts());
  if (overflows != 0) plan.ReportOverflow(shared.line, at + begin + __ffsll(overflows) - 1);
  if (plan.totals.data != nullptr && begin < end && at + end == plan.length) {
    stage.StoreTotal(end - 1, shared.line.id);
  }
  __syncwarp();
  const auto stored = static_cast<int>(Min<int64_t>(plan.StoredResults(shared.line) - at, size));
  stage.Store(group, shared.line, at + group, 0, Min(stored - group, kGroupSize), Lane());
  if (plan.shift != 0 && at == 0 && threadIdx.x == 0) {
    BeginLine(op, plan, shared.line, FreshCarry(op, plan, shared.line.id));
  }
  if (shared.rest != 0) __nanosleep(shared.rest);
}

template <class Slot, class Op>
absl::Status LaunchTiles(const Op& op, const ScanPlan& plan, const Environment& environment) {
  using Records = Record<typename Op::State>;
  const auto tiles_per_line = CeilDiv<int64_t>(plan.length, kTileSize);
  const int64_t tiles = plan.strands * tiles_per_line;
  const Chaining chaining = tiles_per_line == 1                ? Chaining::kNone
                            : tiles_per_line <= kLookBackTiles ? Chaining::kLookBack
                                                               : Chaining::kRelay;
  const int64_t sent = chaining != Chaining::kNone ? tiles : 0;
  // With one more, for the relay's place.
  const int64_t returned = chaining == Chaining::kRelay ? tiles + 1 : 0;
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer records,
                           Buffer::Filled((sent + returned) * sizeof(Records), 0, environment));
  return Launch(TileKernel<Op, Slot>,
                {tiles + (returned > 0 ? 1 : 0), kTileThreads,
                 Stage<Op, Slot, int32_t>::BytesFor(plan, kTileSize)},
                environment, op, plan, TileLayout{static_cast<uint32_t>(tiles_per_line), chaining},
                RelayRecords<typename Op::State>{
                    records.data<Records>(), records.data<Records>() + sent,
                    reinterpret_cast<unsigned*>(records.data<Records>() + sent + tiles)});
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_TILE_KERNEL_CUH_
