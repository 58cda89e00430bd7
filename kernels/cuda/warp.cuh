#ifndef UPSWEEP_KERNELS_CUDA_WARP_CUH_
#define UPSWEEP_KERNELS_CUDA_WARP_CUH_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/portable.h"

namespace upsweep::kernels::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kWholeWarp = 0xffffffff;

__device__ __forceinline__ int Lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ __forceinline__ int Warp() { return static_cast<int>(threadIdx.x / kWarpSize); }

// The first lane for which the condition holds, or kWarpSize.
__device__ __forceinline__ int FirstLane(bool condition) {
  return __clz(static_cast<int>(__brev(__ballot_sync(kWholeWarp, condition))));
}

// LastAtMost from 0 on, by a whole warp, which waits for a fifth as many keys in turn.
template <class Key>
__device__ __forceinline__ uint32_t WarpLastAtMost(uint32_t end, uint32_t value, const Key& key) {
  uint32_t low = 0;
  for (int bits = (31 - __clz(static_cast<int>(end - 1) | 1)) / 5 * 5; bits >= 0; bits -= 5) {
    const uint64_t own = low + (static_cast<uint64_t>(Lane()) << bits);
    low += (FirstLane(Lane() > 0 && (own >= end || key(own) > value)) - 1) << bits;
  }
  return low;
}

template <class T>
__device__ __forceinline__ T Shuffle(const T& value, int lane) {
  // The compiler would take it through local memory.
  if constexpr (std::is_same_v<T, int64_t>) return __shfl_sync(kWholeWarp, value, lane);
  uint32_t words[CeilDiv<size_t>(sizeof(T), 4)] = {};
  memcpy(words, &value, sizeof(T));
  UPSWEEP_UNROLL
  for (uint32_t& word : words) word = __shfl_sync(kWholeWarp, word, lane);
  T result;
  memcpy(&result, words, sizeof(T));
  return result;
}

// The whole warp calls it. The compiler must then keep the result in a register, where it might
// have read a kernel's argument again for each use: one lane at a time, if they read different
// ones.
__device__ __forceinline__ int Kept(int value) { return Shuffle(value, Lane()); }

template <class T>
__device__ __forceinline__ T* Kept(T* pointer) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<T*>(Shuffle(reinterpret_cast<int64_t>(pointer), Lane()));
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_WARP_CUH_
