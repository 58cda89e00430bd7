// The fast path for long rows: a block for each tile, a thread for each leaf.

#ifndef UPSWEEP_KERNELS_CUDA_TILE_KERNEL_CUH_
#define UPSWEEP_KERNELS_CUDA_TILE_KERNEL_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/cuda/relay.cuh"
#include "upsweep/kernels/cuda/stage.cuh"
#include "upsweep/kernels/cuda/tuning.h"
#include "upsweep/kernels/scan_plan.h"

namespace upsweep::kernels::cuda {

inline constexpr int kTileThreads = kTileSize / kLeafSize;

template <class State>
struct TileShared {
  // Kept here, where it costs no registers.
  Line line;
  // First each leaf's aggregate, and then the fold of those before it in its group. The padding
  // puts the groups in different banks.
  State leaves[kGroupsPerTile][kLeavesPerGroup + 1];
  State groups[kGroupsPerTile];
  State tiles;
};

// Turns the leaves' aggregates into all three prefixes. One warp calls it.
template <class Op>
__device__ __forceinline__ void FindPrefixes(const Op& op, const ScanPlan& plan, uint32_t tile,
                                             bool starts_line,
                                             RelayRecords<typename Op::State> records,
                                             TileShared<typename Op::State>& shared) {
  using State = typename Op::State;
  const auto fold_in_place = [&]<int kCount>(State* states) {
    State running = op.Identity();
#pragma unroll(sizeof(State) <= 8 ? kCount : 2)
    for (int i = 0; i < kCount; ++i) {
      const State state = states[i];
      states[i] = running;
      running = op.Combine(running, state);
    }
    return running;
  };
  if (Lane() < kGroupsPerTile) {
    shared.groups[Lane()] =
        fold_in_place.template operator()<kLeavesPerGroup>(shared.leaves[Lane()]);
  }
  __syncwarp();
  if (Lane() != 0) return;
  const State aggregate = fold_in_place.template operator()<kGroupsPerTile>(shared.groups);
  if (starts_line) {
    shared.tiles = FreshCarry(op, plan, shared.line.id).tiles;
    if (records.from_tiles != nullptr) {
      records.from_tiles[tile].Publish(op.Combine(shared.tiles, aggregate), Published::kPrefix);
    }
  } else {
    records.from_tiles[tile].Publish(aggregate, Published::kAggregate);
    shared.tiles = records.to_tiles[tile].Await(Published::kPrefix);
  }
}

// If lines have several tiles, block 0 is the relay.
template <class Op, class Slot>
__global__ void __launch_bounds__(kTileThreads, kTileBlocks<typename Op::State, Slot>)
    TileKernel(const Op op, const __grid_constant__ ScanPlan plan, uint32_t tiles_per_line,
               const RelayRecords<typename Op::State> records) {
  extern __shared__ uint4 planes[];
  __shared__ TileShared<typename Op::State> shared;
  const bool has_relay = tiles_per_line > 1;
  if (has_relay && blockIdx.x == 0) {
    return Relay<kGroupsPerTile>(op, records, gridDim.x - 1, &shared.leaves[0][0]);
  }
  const Stage<Op, Slot, int32_t> stage(plan, reinterpret_cast<std::byte*>(planes), kTileSize);
  const uint32_t tile = blockIdx.x - (has_relay ? 1 : 0);
  const uint32_t strand = tile / tiles_per_line;
  const int64_t at = int64_t{tile - strand * tiles_per_line} * kTileSize;
  const auto size = static_cast<int>(Min<int64_t>(plan.length - at, kTileSize));
  const auto warp = static_cast<int>(threadIdx.x / kWarpSize);
  const int group = warp * kGroupSize;
  const auto begin = static_cast<int>(threadIdx.x * kLeafSize);
  const int end = Min(begin + kLeafSize, size);

  const Line line = plan.LocateStrand(strand);
  stage.Load(group, line, at + group, 0, Min(size - group, kGroupSize), Lane());
  if (threadIdx.x == 0) shared.line = line;
  const IndexCounter index{plan.IndexAt(line, at + begin), plan.index_step};
  AwaitLoads();
  __syncwarp();
  shared.leaves[warp][Lane()] = stage.Fold(op, op.Identity(), begin, end, index);
  __syncthreads();
  if (warp == 0) FindPrefixes(op, plan, tile, at == 0, records, shared);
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
}

template <class Slot, class Op>
absl::Status LaunchTiles(const Op& op, const ScanPlan& plan, const Environment& environment) {
  using Records = Record<typename Op::State>;
  const auto tiles_per_line = CeilDiv<int64_t>(plan.length, kTileSize);
  const int64_t tiles = plan.strands * tiles_per_line;
  const int64_t relayed = tiles_per_line > 1 ? tiles : 0;
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer records,
                           Buffer::Filled(2 * relayed * sizeof(Records), 0, environment));
  return Launch(
      TileKernel<Op, Slot>,
      {tiles + (relayed > 0 ? 1 : 0), kTileThreads,
       Stage<Op, Slot, int32_t>::BytesFor(plan, kTileSize)},
      environment, op, plan, static_cast<uint32_t>(tiles_per_line),
      RelayRecords<typename Op::State>{records.data<Records>(), records.data<Records>() + relayed});
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_TILE_KERNEL_CUH_
