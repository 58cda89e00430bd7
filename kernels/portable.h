// What code shared by the CPU and CUDA back ends needs from the compiler.

#ifndef UPSWEEP_KERNELS_PORTABLE_H_
#define UPSWEEP_KERNELS_PORTABLE_H_

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define UPSWEEP_INLINE __host__ __device__ __forceinline__
#else
#define UPSWEEP_INLINE inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define UPSWEEP_UNROLL _Pragma("unroll")
#define UPSWEEP_NO_UNROLL _Pragma("unroll 1")
#elif defined(__CUDACC__)
#define UPSWEEP_UNROLL
#define UPSWEEP_NO_UNROLL
#else
#define UPSWEEP_NO_UNROLL
#define UPSWEEP_UNROLL _Pragma("GCC unroll 32")
#endif

namespace upsweep::kernels {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <class To, class From>
UPSWEEP_INLINE To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

// These take values, unlike std::min and std::max, so that they compile to selects.
template <class T>
UPSWEEP_INLINE constexpr T Min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
UPSWEEP_INLINE constexpr T Max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
UPSWEEP_INLINE constexpr T Clamp(T x, T low, T high) {
  return Min(Max(x, low), high);
}

template <class T>
UPSWEEP_INLINE constexpr T CeilDiv(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
UPSWEEP_INLINE constexpr bool IsNan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// The last i in [low, high) with key(i) <= value, for keys that never decrease; or `low`.
template <class Index, class Value, class Key>
UPSWEEP_INLINE Index LastAtMost(Index low, Index high, Value value, const Key& key) {
  while (high - low > 1) {
    const Index middle = low + (high - low) / 2;
    if (key(middle) <= value) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

// Lowers `*word` to `value`, atomically. Faults are reported this way, so that the one reported
// does not depend on which thread came first.
UPSWEEP_INLINE void AtomicLower(uint64_t* word, uint64_t value) {
#ifdef __CUDA_ARCH__
  if (value < *static_cast<volatile uint64_t*>(word)) {
    atomicMin(reinterpret_cast<unsigned long long*>(word), value);
  }
#else
  uint64_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (value < seen && !__atomic_compare_exchange_n(word, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
#endif
}

// Adds to `*word` atomically, and returns what it held.
UPSWEEP_INLINE uint64_t AtomicAdd(uint64_t* word, uint64_t value) {
#ifdef __CUDA_ARCH__
  return atomicAdd(reinterpret_cast<unsigned long long*>(word), value);
#else
  return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
#endif
}

UPSWEEP_INLINE void AtomicOr(uint64_t* word, uint64_t bits) {
#ifdef __CUDA_ARCH__
  atomicOr(reinterpret_cast<unsigned long long*>(word), bits);
#else
  __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
#endif
}

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_PORTABLE_H_
