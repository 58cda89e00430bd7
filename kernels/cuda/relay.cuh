// Chains the tiles of long rows.
//
// Along one line, hundreds of tiles are in flight, and with look-back each of them would poll and
// fold the same records. Instead one block, the relay, folds each aggregate once and publishes each
// tile's prefix. Its warps take turns of 32 tiles, so that all but one can be loading.

#ifndef UPSWEEP_KERNELS_CUDA_RELAY_CUH_
#define UPSWEEP_KERNELS_CUDA_RELAY_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/record.cuh"
#include "upsweep/kernels/cuda/warp.cuh"

namespace upsweep::kernels::cuda {

// In shared memory: the running prefix on its way to the warp whose turn is next. Each 4 bytes
// travel with the turn's number.
template <class State>
class Baton {
 public:
  __device__ __forceinline__ void Clear() {
    for (auto& cell : cells_) cell = 0;
  }

  __device__ __forceinline__ void Pass(const State& state, uint32_t turn) {
    uint32_t words[kWords] = {};
    memcpy(words, &state, sizeof(State));
    UPSWEEP_UNROLL
    for (int i = 0; i < kWords; ++i) atomicExch(&cells_[i], uint64_t{turn} << 32 | words[i]);
  }

  __device__ __forceinline__ bool TryTake(State& state, uint32_t turn) {
    uint32_t words[kWords];
    bool complete = true;
    UPSWEEP_UNROLL
    for (int i = 0; i < kWords; ++i) {
      const uint64_t cell = atomicCAS(&cells_[i], 0, 0);  // an atomic read
      words[i] = static_cast<uint32_t>(cell);
      complete &= cell >> 32 == turn;
    }
    memcpy(&state, words, sizeof(State));
    return complete;
  }

 private:
  static constexpr int kWords = CeilDiv<size_t>(sizeof(State), 4);

  unsigned long long cells_[kWords];
};

// One of each for each tile. A tile that starts a line publishes its prefix, not its aggregate, and
// is sent nothing back.
template <class State>
struct RelayRecords {
  Record<State>* from_tiles;
  Record<State>* to_tiles;
};

// Replaces states [begin, end) with the fold of those before each. A bit in `restarts` marks one
// that starts a new fold.
template <class Op>
__device__ __forceinline__ void FoldTurn(const Op& op, typename Op::State* states, int begin,
                                         int end, unsigned restarts, typename Op::State& running) {
  using State = typename Op::State;
  const auto step = [&](int i, bool restart) {
    const State state = states[i];
    states[i] = running;
    running = op.Combine(restart ? op.Identity() : running, state);
  };
  if (sizeof(State) <= 8 && end - begin == kWarpSize) {
    if (restarts == 0) {
      UPSWEEP_UNROLL
      for (int i = 0; i < kWarpSize; ++i) step(i, false);
    } else {
      UPSWEEP_UNROLL
      for (int i = 0; i < kWarpSize; ++i) step(i, ((restarts >> i) & 1) != 0);
    }
  } else if (restarts == 0) {
#pragma unroll 4
    for (int i = begin; i < end; ++i) step(i, false);
  } else {
#pragma unroll 2
    for (int i = begin; i < end; ++i) step(i, ((restarts >> i) & 1) != 0);
  }
}

// The whole block calls it, with shared memory for a State for each thread.
template <int kWarps, class Op>
__device__ __forceinline__ void Relay(const Op& op, RelayRecords<typename Op::State> records,
                                      uint32_t tiles, typename Op::State* states) {
  using State = typename Op::State;
  __shared__ Baton<State> batons[kWarps];
  const uint32_t warp = threadIdx.x / kWarpSize;
  if (Lane() == 0) batons[warp].Clear();
  __syncthreads();
  states += warp * kWarpSize;

  for (uint32_t turn = warp; turn * kWarpSize < tiles; turn += kWarps) {
    const uint32_t tile = turn * kWarpSize + Lane();
    Published mark = tile < tiles ? Published::kNothing : Published::kPrefix;
    states[Lane()] = op.Identity();
    State running = op.Identity();  // in lane 0
    bool has_baton = turn == 0;
    // It passes on whatever has arrived, as the rest may be waiting for those tiles to make room.
    for (int done = 0; done < kWarpSize;) {
      if (mark == Published::kNothing) mark = records.from_tiles[tile].Read(states[Lane()]);
      const int arrived = FirstLane(mark == Published::kNothing);
      const unsigned restarts = __ballot_sync(kWholeWarp, mark == Published::kPrefix);
      __syncwarp();
      if (Lane() == 0) {
        while (!has_baton) {
          has_baton = batons[warp].TryTake(running, turn);
          if (arrived < kWarpSize) break;
        }
        if (has_baton) FoldTurn(op, states, done, arrived, restarts, running);
        if (has_baton && arrived == kWarpSize) batons[(warp + 1) % kWarps].Pass(running, turn + 1);
      }
      __syncwarp();
      if (!Shuffle(has_baton, 0)) continue;
      if (Lane() >= done && Lane() < arrived && mark == Published::kAggregate) {
        records.to_tiles[tile].Publish(states[Lane()], Published::kPrefix);
      }
      done = arrived;
    }
  }
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_RELAY_CUH_
