// How warps and blocks hand prefixes along a line within one launch.
//
// A tile publishes its aggregate as soon as it has it, and its prefix once it knows that. A later
// tile finds the nearest prefix and folds the aggregates after it from left to right. That gives
// the bits of the serial chain, whichever prefix it happens to find.
//
// A block waits only for blocks of lower index, which the GPU starts first.

#ifndef UPSWEEP_KERNELS_CUDA_LOOK_BACK_CUH_
#define UPSWEEP_KERNELS_CUDA_LOOK_BACK_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/portable.h"

namespace upsweep::kernels::cuda {

enum class Published : uint32_t { kNothing, kAggregate, kPrefix };

// A State in global memory; all zeros before it is published. Each 8 bytes travel with their own
// mark in one atomic access, so that a reader needs no fence and can tell a torn State.
template <class State>
class Record {
 public:
  __device__ __forceinline__ void Publish(const State& state, Published mark) {
    uint64_t words[kWords] = {};
    memcpy(words, &state, sizeof(State));
    UPSWEEP_UNROLL
    for (int i = 0; i < kWords; ++i) {
      asm volatile(
          "{ .reg .b128 t; mov.b128 t, {%1, %2}; st.relaxed.gpu.global.b128 [%0], t; }" ::"l"(
              &cells_[i]),
          "l"(words[i]), "l"(static_cast<uint64_t>(mark))
          : "memory");
    }
  }

  __device__ __forceinline__ Published Read(State& state) const {
    uint64_t words[kWords];
    uint64_t marks[kWords];
    UPSWEEP_UNROLL
    for (int i = 0; i < kWords; ++i) {
      asm volatile("{ .reg .b128 t; ld.relaxed.gpu.global.b128 t, [%2]; mov.b128 {%0, %1}, t; }"
                   : "=l"(words[i]), "=l"(marks[i])
                   : "l"(&cells_[i])
                   : "memory");
    }
    memcpy(&state, words, sizeof(State));
    uint32_t mark = ~0U;
    UPSWEEP_UNROLL
    for (int i = 0; i < kWords; ++i) mark &= static_cast<uint32_t>(marks[i]);
    return static_cast<Published>(mark);
  }

 private:
  static constexpr int kWords = CeilDiv<size_t>(sizeof(State), 8);

  ulonglong2 cells_[kWords];
};

// Returns `init` and all earlier tiles of the line, folded. The whole warp calls it. The record of
// the tile d before this one is `previous[-(d - 1) * stride]`, and there are `earlier` > 0 of them,
// the line's first of which only ever publishes a prefix.
template <int kDepth, class Op>
__device__ __forceinline__ typename Op::State LookBack(const Op& op,
                                                       const Record<typename Op::State>* previous,
                                                       int stride, int64_t earlier) {
  using State = typename Op::State;
  constexpr int kWindow = kDepth * kWarpSize;
  State prefix = op.Identity();
  bool found = false;
  // Windows go back until one has a prefix, and then forward again.
  for (int64_t back = 0; back >= 0; back += found ? -kWindow : kWindow) {
    State states[kDepth];
    int nearest = 0;  // the nearest prefix in the window, or kWindow
    for (bool ready = false; !ready;) {
      Published marks[kDepth];
      UPSWEEP_UNROLL
      for (int row = 0; row < kDepth; ++row) {
        const int64_t distance = Min(back + row * kWarpSize + Lane(), earlier - 1);
        marks[row] = previous[-distance * stride].Read(states[row]);
      }
      int missing = kWindow;
      nearest = kWindow;
      UPSWEEP_UNROLL
      for (int row = kDepth - 1; row >= 0; --row) {
        const unsigned prefixes = __ballot_sync(kWholeWarp, marks[row] == Published::kPrefix);
        const unsigned gaps = __ballot_sync(kWholeWarp, marks[row] == Published::kNothing);
        if (prefixes != 0) nearest = row * kWarpSize + __ffs(prefixes) - 1;
        if (gaps != 0) missing = row * kWarpSize + __ffs(gaps) - 1;
      }
      ready = missing >= nearest;
    }
    found = found || nearest < kWindow;
    if (!found) continue;
    if (nearest < kWindow) prefix = op.Identity();
    UPSWEEP_UNROLL
    for (int row = kDepth - 1; row >= 0; --row) {
      // In batches of shuffles that do not wait for the fold; the identity fills the first.
      constexpr int kBatch = sizeof(State) <= 8 ? 8 : 2;
      const int last = Min(nearest - row * kWarpSize, kWarpSize - 1);
      const State own = Lane() <= last ? states[row] : op.Identity();
      for (int lane = last | (kBatch - 1); lane >= 0; lane -= kBatch) {
        UPSWEEP_UNROLL
        for (int i = 0; i < kBatch; ++i) prefix = op.Combine(prefix, Shuffle(own, lane - i));
      }
    }
  }
  return prefix;
}

// Returns the fold of all that precedes a tile, and publishes the tile in `own` unless that is
// null. The whole warp calls it. `start` is what the line's first tile begins from.
template <int kDepth, class Op>
__device__ __forceinline__ typename Op::State ChainTile(const Op& op,
                                                        const typename Op::State& start,
                                                        const typename Op::State& aggregate,
                                                        Record<typename Op::State>* own,
                                                        const Record<typename Op::State>* previous,
                                                        int stride, int64_t earlier) {
  const bool publishes = own != nullptr && Lane() == 0;
  typename Op::State before = start;
  if (earlier > 0) {
    if (publishes) own->Publish(aggregate, Published::kAggregate);
    before = LookBack<kDepth>(op, previous, stride, earlier);
  }
  if (publishes) own->Publish(op.Combine(before, aggregate), Published::kPrefix);
  return before;
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_LOOK_BACK_CUH_
