// Folds of States. In a serial one, a thread takes each step while the others wait, so whatever can
// be done before or after is left to the threads that bring and fetch the States.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_CHAIN_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_CHAIN_CUH_

#include <utility>

#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels::cuda {

template <class Op>
UPSWEEP_INLINE auto LinkOf(const Op& op, const typename Op::State& state) {
  if constexpr (Links<Op>) {
    return op.LinkOf(state);
  } else {
    return state;
  }
}

template <class Op, class Link>
__device__ __forceinline__ typename Op::State Follow(const Op& op, const typename Op::State& left,
                                                     const Link& right) {
  if constexpr (Links<Op>) {
    return op.Follow(left, right);
  } else {
    return op.Combine(left, right);
  }
}

template <class Op>
__device__ __forceinline__ typename Op::State Settled(const Op& op,
                                                      const typename Op::State& state) {
  if constexpr (requires { op.Settle(state); }) {
    return op.Settle(state);
  } else {
    return state;
  }
}

// Room in shared memory for a link of a chain, and then for the fold that replaces it.
template <class Op>
union Joint {
  // A State may have default values, which shared memory cannot be given.
  UPSWEEP_INLINE Joint() {}  // NOLINT(modernize-use-equals-default)

  decltype(LinkOf(std::declval<Op>(), std::declval<typename Op::State>())) link;
  typename Op::State fold;
};

// Replaces each of up to 32 links with the fold of `start` and those before it, or with kInclusive
// of itself too, which is not settled. Returns the fold of all.
template <bool kInclusive = false, class Op>
__device__ __forceinline__ typename Op::State FoldInPlace(const Op& op, typename Op::State start,
                                                          Joint<Op>* joints, int count,
                                                          int stride = 1) {
  using Link = decltype(joints->link);
  const auto step = [&](Joint<Op>& joint, const Link& link) {
    if constexpr (!kInclusive) joint.fold = start;
    start = Follow(op, start, link);
    if constexpr (kInclusive) joint.fold = start;
  };
  // The loads of a round come first, as the compiler cannot tell them from the stores.
  constexpr int kRound = sizeof(start) <= 8 ? 8 : sizeof(start) <= 32 ? 4 : 2;
  UPSWEEP_NO_UNROLL
  for (; count >= kRound; count -= kRound, joints += kRound * stride) {
    Link round[kRound];
    UPSWEEP_UNROLL
    for (int i = 0; i < kRound; ++i) round[i] = joints[i * stride].link;
    UPSWEEP_UNROLL
    for (int i = 0; i < kRound; ++i) step(joints[i * stride], round[i]);
  }
  UPSWEEP_NO_UNROLL
  for (; count > 0; --count, joints += stride) step(*joints, Link(joints->link));
  return Settled(op, start);
}

// For an operator that associates, a whole warp folds its lanes' States into `running` together.
// Returns what that was before the calling lane's own.
template <Associates Op>
__device__ __forceinline__ typename Op::State FoldAsTree(const Op& op, typename Op::State own,
                                                         typename Op::State& running) {
  UPSWEEP_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const auto earlier = Shuffle(own, Lane() - distance);
    if (Lane() >= distance) own = op.Combine(earlier, own);
  }
  own = op.Combine(running, own);
  const typename Op::State start = running;
  running = Shuffle(own, kWarpSize - 1);
  own = Shuffle(own, Lane() - 1);
  return Lane() == 0 ? start : own;
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_CHAIN_CUH_
