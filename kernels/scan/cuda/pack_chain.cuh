// Gives the threads of a pack their prefixes. The leaves of one line belong to consecutive threads.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_PACK_CHAIN_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_PACK_CHAIN_CUH_

#include <cstdint>

#include "upsweep/kernels/scan/cuda/look_back.cuh"
#include "upsweep/kernels/scan/cuda/pack.cuh"
#include "upsweep/kernels/scan/cuda/pack_ends.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"

namespace upsweep::kernels::cuda {

template <class Op>
struct PackShared {
  using State = typename Op::State;

  __device__ __forceinline__ PackShared() {}  // NOLINT(modernize-use-equals-default)

  // One thread calls it, before a barrier.
  __device__ __forceinline__ void Start(const State& start) {
    seed = tiles = start;
    passes_on[kTileWarps] = groups = 0;
  }

  Pack pack;
  union {
    // First each thread's last leaf; then that leaf and those before it in its group.
    Joint<Op> leaves[kTileThreads];
    // For StoreApart and SpreadStage, while there are none.
    uint32_t initials[kInitialWords];
    uint4 places[kTileThreads];
  };
  // What the first line starts from, and what precedes the pack in that line.
  State seed;
  State tiles;
  // Each kernel's note of where the lines start.
  uint32_t starts[kTileThreads + 1];
  int last_start[kTileWarps];
  // A bit for each thread whose single leaf continues a line and is continued.
  uint32_t passes_on[kTileWarps + 1];
  // The threads whose last leaf starts a group of several, in any order.
  int groups;
  uint8_t leaders[kTileThreads];
};

// How many of their lines' leaves come before a thread's first and last one in the pack, and
// whether the last has a successor.
struct PackLeaves {
  int first;
  int last;
  bool continued;
};

// Turns `shared.leaves` from each leaf's aggregate into the running fold of its group. That is
// serial work for each group, so as few warps as possible take it. The whole block calls this.
template <class Op>
__device__ __forceinline__ void FoldGroups(const Op& op, const PackLeaves& own,
                                           const typename Op::State& leaf, PackShared<Op>& shared) {
  const auto thread = static_cast<int>(threadIdx.x);
  const bool leads = own.last % kLeavesPerGroup == 0;
  if (leads) {
    shared.leaves[thread].fold = leaf;
  } else {
    shared.leaves[thread].link = LinkOf(op, leaf);
  }
  const unsigned passes_on = __ballot_sync(kWholeWarp, own.continued && !leads);
  if (Lane() == 0) shared.passes_on[Warp()] = passes_on;
  if (leads && own.continued) shared.leaders[atomicAdd(&shared.groups, 1)] = thread;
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

// Takes the aggregate of the thread's last leaf, and sets the `groups` and `leaves` of its first.
// The whole block calls it.
template <class Op>
__device__ __forceinline__ void ChainLeaves(const Op& op, const PackLeaves& own,
                                            const typename Op::State& leaf,
                                            Record<typename Op::State>* records,
                                            PackShared<Op>& shared, Carry<Op>& carry) {
  FoldGroups(op, own, leaf, shared);
  if (shared.pack.at > 0 || !shared.pack.closed) {
    if (Warp() == 0) ChainPack(op, records, shared);
    __syncthreads();
  }
  const auto thread = static_cast<int>(threadIdx.x);
  carry.groups = FoldOfGroups(op, shared, thread - own.first, own.first / kLeavesPerGroup);
  if (own.first % kLeavesPerGroup != 0) carry.leaves = Settled(op, shared.leaves[thread - 1].fold);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PACK_CHAIN_CUH_
