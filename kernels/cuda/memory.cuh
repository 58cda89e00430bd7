// Memory by its addresses, for the loops that move and scan elements. Given pointers, nvcc 13 works
// the base of shared memory out anew for each access, and on some of those loops never finishes.

#ifndef UPSWEEP_KERNELS_CUDA_MEMORY_CUH_
#define UPSWEEP_KERNELS_CUDA_MEMORY_CUH_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/layout.h"

namespace upsweep::kernels::cuda {

// The whole warp calls it. The shuffle makes the compiler keep the result in a register.
__device__ __forceinline__ uint32_t SharedAddress(const void* memory) {
  return __shfl_sync(kWholeWarp, static_cast<uint32_t>(__cvta_generic_to_shared(memory)), 0);
}

// The launch's shared memory.
__device__ __forceinline__ std::byte* DynamicShared() {
  extern __shared__ __align__(128) std::byte dynamic_shared[];
  return dynamic_shared;
}

// Steps through global memory, in which it reads and writes integers or a uint4.
class Cursor {
 public:
  // At an operand's element `offset`, to visit every `stride`-th of its run from there.
  __device__ __forceinline__ Cursor(const Operand& operand, int size, int64_t offset,
                                    int stride = 1)
      : Cursor(reinterpret_cast<size_t>(operand.data) + offset * size,
               operand.step * (stride * size)) {}
  __device__ __forceinline__ explicit Cursor(size_t address = 0, int64_t stride_bytes = 0)
      : address_(address), stride_bytes_(stride_bytes) {}

  __device__ __forceinline__ size_t address() const { return address_; }

  __device__ __forceinline__ void Prefetch() const {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address_));
  }

  // For a whole run of bytes, where the GPU can do that in one instruction.
  __device__ __forceinline__ void PrefetchRun([[maybe_unused]] int bytes) const {
#if __CUDA_ARCH__ >= 900
    if (bytes < 32) return;
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((address_ + 15) / 16 * 16),
                 "r"((bytes - static_cast<int>((0 - address_) % 16)) / 16 * 16));
#endif
  }

  // An integer, in a whole register. It gives 0 unless wanted.
  template <class T>
  __device__ __forceinline__ auto GetIf(bool wanted) const {
    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t> value = 0;
    if constexpr (sizeof(T) == 8) {
      asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u64 %0, [%1]; }"
                   : "+l"(value)
                   : "l"(address_), "r"(uint32_t{wanted}));
    } else {
      asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u%3 %0, [%1]; }"
                   : "+r"(value)
                   : "l"(address_), "r"(uint32_t{wanted}), "n"(8 * sizeof(T)));
    }
    return value;
  }

  template <class T>
  __device__ __forceinline__ void Set(const T& value) const {
    if constexpr (sizeof(T) == 16) {
      asm volatile("st.global.v4.u32 [%4], {%0, %1, %2, %3};" ::"r"(value.x), "r"(value.y),
                   "r"(value.z), "r"(value.w), "l"(address_));
    } else if constexpr (sizeof(T) == 8) {
      asm volatile("st.global.u64 [%1], %0;" ::"l"(value), "l"(address_));
    } else {
      asm volatile("st.global.u%2 [%1], %0;" ::"r"(uint32_t{value}), "l"(address_),
                   "n"(8 * sizeof(T)));
    }
  }

  // So many steps on, in one instruction.
  __device__ __forceinline__ Cursor After(int steps, int step_bytes) const {
    size_t address;
    asm("mad.wide.s32 %0, %1, %2, %3;"
        : "=l"(address)
        : "r"(steps), "r"(step_bytes), "l"(address_));
    return Cursor(address);
  }

  // Opaque to the compiler, which would otherwise work each address out afresh, at twice the cost,
  // or hold them all in registers.
  __device__ __forceinline__ void Advance() {
    asm volatile("add.s64 %0, %0, %1;" : "+l"(address_) : "l"(stride_bytes_));
  }

 private:
  size_t address_;
  int64_t stride_bytes_;
};

// A reference to an integer or a uint4 in shared memory.
template <class T>
class Shared {
 public:
  __device__ __forceinline__ explicit Shared(uint32_t address) : address_(address) {}

  __device__ __forceinline__ T Get() const {
    if constexpr (sizeof(T) == 16) {
      uint4 value;
      asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
                   : "r"(address_));
      return value;
    } else if constexpr (sizeof(T) == 8) {
      T value;
      asm volatile("ld.shared.u64 %0, [%1];" : "=l"(value) : "r"(address_));
      return value;
    } else {
      uint32_t value;
      asm volatile("ld.shared.u%2 %0, [%1];" : "=r"(value) : "r"(address_), "n"(8 * sizeof(T)));
      __builtin_assume(uint64_t{value} >> 8 * sizeof(T) == 0);
      return static_cast<T>(value);
    }
  }

  __device__ __forceinline__ void Set(const T& value) const {
    if constexpr (sizeof(T) == 16) {
      asm volatile("st.shared.v4.u32 [%4], {%0, %1, %2, %3};" ::"r"(value.x), "r"(value.y),
                   "r"(value.z), "r"(value.w), "r"(address_));
    } else if constexpr (sizeof(T) == 8) {
      asm volatile("st.shared.u64 [%1], %0;" ::"l"(value), "r"(address_));
    } else if constexpr (sizeof(T) == 4) {
      asm volatile("st.shared.u32 [%1], %0;" ::"r"(value), "r"(address_));
    } else {
      asm volatile("st.shared.u%2 [%1], %0;" ::"h"(uint16_t{value}), "r"(address_),
                   "n"(8 * sizeof(T)));
    }
  }

  // Sets it to 4 bytes or more of global memory, by the time of AwaitLoads.
  __device__ __forceinline__ void StartLoad(size_t from) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 16) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address_), "l"(from));
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address_), "l"(from),
                   "n"(sizeof(T)));
    }
#else
    Set(*reinterpret_cast<const T*>(from));  // NOLINT(performance-no-int-to-ptr)
#endif
  }

 private:
  uint32_t address_;
};

// Waits for the calling thread's loads. Other threads see them after a barrier.
__device__ __forceinline__ void AwaitLoads() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_MEMORY_CUH_
