// How one block hands a State to another within a launch. A block only ever waits for work of
// blocks that the GPU has started or can start meanwhile: it starts them in order of index.

#ifndef UPSWEEP_KERNELS_CUDA_RECORD_CUH_
#define UPSWEEP_KERNELS_CUDA_RECORD_CUH_

#include <cstdint>

#include "upsweep/kernels/portable.h"

namespace upsweep::kernels::cuda {

enum class Published : uint32_t { kNothing, kAggregate, kPrefix };

// A State in global memory; all zeros before it is published. Each 8 bytes travel with their own
// mark in one atomic access, so that a reader needs no fence and can tell a torn State. No two
// records share a sector, as a write to one would hold up those who poll the other.
template <class State>
class alignas(32) Record {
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

  // Waits for this mark.
  __device__ __forceinline__ State Await(Published mark) const {
    State state;
    while (Read(state) != mark) {
    }
    return state;
  }

 private:
  static constexpr int kWords = CeilDiv<size_t>(sizeof(State), 8);

  ulonglong2 cells_[kWords];
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_RECORD_CUH_
