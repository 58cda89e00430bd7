// Chains the tiles of long rows.
//
// Along one line, hundreds of tiles are in flight, and with look-back each of them would poll and
// fold the same records. Instead one block, the line's relay, folds each aggregate once and
// publishes each tile's prefix. Its warps take turns of some rows of 32 tiles, so that all but one
// can be loading.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_RELAY_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_RELAY_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/memory.cuh"
#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/cuda/chain.cuh"
#include "upsweep/kernels/scan/cuda/record.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"

namespace upsweep::kernels::cuda {

// In shared memory: the running prefix on its way to the warp whose turn is next. Each 4 bytes
// travel with the turn's number.
template <class State>
class Baton {
 public:
  __device__ __forceinline__ void Clear() {
    for (auto& cell : cells_) cell = 0;
  }

  // The whole warp calls these two, and each lane moves one cell.
  __device__ __forceinline__ void Pass(const State& state, uint32_t turn) {
    uint32_t words[kWords] = {};
    memcpy(words, &state, sizeof(State));
    uint32_t own = 0;
    UPSWEEP_UNROLL
    for (int i = 0; i < kWords; ++i) own = i == Lane() ? words[i] : own;
    if (Lane() < kWords) atomicExch(&cells_[Lane()], uint64_t{turn} << 32 | own);
  }

  __device__ __forceinline__ bool TryTake(State& state, uint32_t turn) {
    // An atomic read.
    const uint64_t cell = Lane() < kWords ? atomicCAS(&cells_[Lane()], 0, 0) : uint64_t{turn} << 32;
    if (!__all_sync(kWholeWarp, cell >> 32 == turn)) return false;
    uint32_t words[kWords];
    UPSWEEP_UNROLL
    for (int i = 0; i < kWords; ++i) words[i] = Shuffle(static_cast<uint32_t>(cell), i);
    memcpy(&state, words, sizeof(State));
    return true;
  }

  __device__ __forceinline__ bool HasHad(uint32_t turn) {
    return __any_sync(kWholeWarp, Lane() == 0 && atomicCAS(&cells_[0], 0, 0) >> 32 >= turn);
  }

 private:
  static constexpr int kWords = CeilDiv<size_t>(sizeof(State), 4);
  static_assert(kWords <= kWarpSize, "a State has at most 128 bytes");

  unsigned long long cells_[kWords];
};

// One of each for each tile, line after line. A relay's last turn reads on into `to_tiles`. A tile
// that starts a line publishes its prefix, not its aggregate, and does not wait for an answer.
template <class State>
struct RelayRecords {
  Record<State>* from_tiles;
  Record<State>* to_tiles;
  // 1 + the number of a lone relay's multiprocessor, once it runs.
  unsigned* place;
};

__device__ __forceinline__ unsigned Place() {
  unsigned multiprocessor;
  asm("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
  return multiprocessor + 1;
}

// Busy neighbours on its multiprocessor would halve the relay's speed, and with it the whole
// scan's. So a block that finds itself there rests after its tile, which keeps other blocks away.
// The rest ends well before the remaining tiles do.
template <class State>
__device__ __forceinline__ unsigned RestNanoseconds(const RelayRecords<State>& records,
                                                    uint32_t remaining_tiles) {
  const bool neighbour = *static_cast<volatile unsigned*>(records.place) == Place();
  return neighbour ? 4 * Min(remaining_tiles, 25000U) : 0;
}

// As FoldRow, if a tile soon forgets what came before it. All lanes take their step at once, from
// their neighbour's last result. Once that changes none, they all have the serial chain's.
template <class Op, class Link>
__device__ __forceinline__ bool GuessRow(const Op& op, const Link& link, int begin, int end,
                                         typename Op::State& running, typename Op::State& before) {
  typename Op::State guess = running;
  UPSWEEP_NO_UNROLL
  for (int round = 0; round < kRelayGuesses; ++round) {
    const double after = op.Relay(guess, link).*Op::kLevel;
    const double earlier = Shuffle(after, Lane() - 1);
    const bool moves = Lane() > begin && Lane() < end &&
                       BitCast<uint64_t>(earlier) != BitCast<uint64_t>(guess.*Op::kLevel);
    if (!__any_sync(kWholeWarp, moves)) {
      before = guess;
      running.*Op::kLevel = Shuffle(after, end - 1);
      return true;
    }
    if (moves) guess.*Op::kLevel = earlier;
  }
  return false;
}

// Folds links [begin, end) of 32 into `running`, and returns what it was before the calling lane's
// own. This is the serial part of the scan.
template <class Op, class Link>
__device__ __forceinline__ typename Op::State FoldRow(const Op& op, const Link* links, int begin,
                                                      int end, typename Op::State& running) {
  const bool in_range = Lane() >= begin && Lane() < end;
  if constexpr (Associates<Op>)
    return FoldAsTree(op, in_range ? links[Lane()] : op.Identity(), running);
  typename Op::State before = running;
  const auto fold = [&](const auto& follow) {
    const auto step = [&](int i) {
      if (i == Lane()) before = running;
      running = follow(running, links[i]);
    };
    if (end - begin == kWarpSize) {
#pragma unroll(sizeof(Link) <= 8 ? kWarpSize : 8)
      for (int i = 0; i < kWarpSize; ++i) step(i);
    } else {
#pragma unroll 4
      for (int i = begin; i < end; ++i) step(i);
    }
  };
  if constexpr (Relays<Op>) {
    if (__all_sync(kWholeWarp, !in_range || op.SuitsRelay(running, links[Lane()]))) {
      if constexpr (Forgets<Op>) {
        if (GuessRow(op, Link(links[Lane()]), begin, end, running, before)) return before;
      }
      fold([&](const auto& prefix, const Link& link) { return op.Relay(prefix, link); });
      return before;
    }
  }
  fold([&](const auto& prefix, const Link& link) { return Follow(op, prefix, link); });
  running = Settled(op, running);
  return before;
}

template <int kRows, class Op>
inline constexpr int kRelayBytes =
    kTileWarps * (sizeof(Baton<typename Op::State>) + kRows * kWarpSize * sizeof(Joint<Op>));

// For the line whose records are from `line` on. The whole block calls this, with kRelayBytes of
// shared memory.
template <int kRows, class Op>
__device__ __forceinline__ void Relay(const Op& op, RelayRecords<typename Op::State> records,
                                      uint32_t line, uint32_t tiles, uint32_t lead) {
  using State = typename Op::State;
  using Link = decltype(Joint<Op>::link);
  constexpr int kTurn = kRows * kWarpSize;
  auto* all_links = reinterpret_cast<Link*>(DynamicShared());
  auto* batons = reinterpret_cast<Baton<State>*>(all_links + kTileWarps * kTurn);
  const uint32_t warp = Warp();
  if (Lane() == 0) batons[warp].Clear();
  __syncthreads();
  Link* links = all_links + warp * kTurn;

  for (uint32_t turn = warp; turn * kTurn < tiles; turn += kTileWarps) {
    // Of the lane's tile in the first row: its record, and how many of the line's come after it.
    const uint32_t first = line + turn * kTurn + Lane();
    const auto later = static_cast<int>(tiles - 1 - turn * kTurn - Lane());
    State running = op.Identity();
    // Polls queue up with the loads of the warp that has the baton, so only the next `lead` make
    // any.
    while (turn > lead && !batons[(turn - lead) % kTileWarps].HasHad(turn - lead)) __nanosleep(100);
    bool has_baton = turn == 0;
    // It passes on whatever has arrived, as the rest may be waiting for those tiles to make room.
    for (int done = 0; done < kTurn;) {
      State states[kRows];
      const Record<State>* own = records.from_tiles + first;
      Published read[kRows];
      UPSWEEP_UNROLL
      for (int row = 0; row < kRows; ++row) {
        read[row] = own[row * kWarpSize].Read(states[row]);
      }
      int arrived = kTurn;
      UPSWEEP_UNROLL
      for (int row = kRows - 1; row >= 0; --row) {
        links[row * kWarpSize + Lane()] = LinkOf(op, states[row]);
        const int missing = FirstLane(read[row] == Published::kNothing && row * kWarpSize <= later);
        if (missing < kWarpSize) arrived = row * kWarpSize + missing;
      }
      __syncwarp();
      while (!has_baton) {
        has_baton = batons[warp].TryTake(running, turn);
        if (arrived < kTurn) break;
      }
      UPSWEEP_NO_UNROLL
      while (has_baton && done < arrived) {
        const int row = done / kWarpSize;
        const int begin = done % kWarpSize;
        const int end = Min(arrived - row * kWarpSize, kWarpSize);
        const State before = FoldRow(op, links + row * kWarpSize, begin, end, running);
        done += end - begin;
        if (done == kTurn) batons[(warp + 1) % kTileWarps].Pass(running, turn + 1);
        if (Lane() >= begin && Lane() < end && row * kWarpSize <= later) {
          records.to_tiles[first + row * kWarpSize].Publish(Settled(op, before),
                                                            Published::kPrefix);
        }
      }
      __syncwarp();
    }
  }
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_RELAY_CUH_
