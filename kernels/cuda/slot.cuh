// Moves elements between operands and the type in which a kernel holds them.

#ifndef UPSWEEP_KERNELS_CUDA_SLOT_CUH_
#define UPSWEEP_KERNELS_CUDA_SLOT_CUH_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/layout.h"
#include "upsweep/kernels/math/convert.h"

namespace upsweep::kernels::cuda {

// A Slot is the type in which a kernel holds elements. One of 8 bytes is an operator's Value and
// serves every type by conversion; a narrower one is the operands' own type.
template <class Slot>
inline constexpr bool kConverts = sizeof(Slot) == 8;

// Calls visit(T{}) with the operand's storage type.
template <class Slot, class Visitor>
__device__ __forceinline__ void VisitSlotType(DType dtype, const Visitor& visit) {
  if constexpr (kConverts<Slot>) {
    VisitDType(dtype, visit);
  } else {
    visit(Slot{});
  }
}

template <class Slot, class T>
__device__ __forceinline__ Slot ToSlot(T element) {
  if constexpr (std::is_same_v<Slot, T>) {
    return element;
  } else {
    return Widen<Slot>(element);
  }
}

template <class T, class Slot>
__device__ __forceinline__ T FromSlot(Slot slot) {
  if constexpr (std::is_same_v<Slot, T>) {
    return slot;
  } else {
    return Narrow<T>(slot);
  }
}

// What an operator is given: f32 stays f32, which spares it some work.
template <class Slot>
__device__ __forceinline__ auto ValueOf(Slot slot) {
  if constexpr (kIsFloat<Slot>) {
    return Unpack(slot);
  } else {
    return Widen<uint64_t>(slot);
  }
}

// Visits every `stride`-th element of an operand's run.
template <class T>
class Cursor {
 public:
  __device__ __forceinline__ Cursor(const Operand& operand, int64_t offset, int stride = 1)
      : at_(reinterpret_cast<size_t>(static_cast<T*>(operand.data) + offset)),
        bytes_(operand.step * stride * int64_t{sizeof(T)}) {}

  __device__ __forceinline__ T& operator*() const {
    return *static_cast<T*>(__cvta_global_to_generic(at_));
  }

  // Opaque to the compiler, which would otherwise work each address out afresh, at twice the cost,
  // or hold them all in registers.
  __device__ __forceinline__ void Advance() {
    asm volatile("add.s64 %0, %0, %1;" : "+l"(at_) : "l"(bytes_));
  }

 private:
  size_t at_;  // in global memory
  int64_t bytes_;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_SLOT_CUH_
