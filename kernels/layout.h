// Tensor addressing in a form that can be passed to a GPU kernel.

#ifndef UPSWEEP_KERNELS_LAYOUT_H_
#define UPSWEEP_KERNELS_LAYOUT_H_

#include <cstdint>

#include "upsweep/kernels/dtype.h"
#include "upsweep/kernels/portable.h"

namespace upsweep::kernels {

inline constexpr int kMaxRank = 8;

// a / b for a >= 0 and b > 0. On a GPU, 64-bit division is several times slower than 32-bit.
UPSWEEP_INLINE int64_t Quotient(int64_t a, int64_t b) {
  if (((a | b) >> 32) == 0) return static_cast<uint32_t>(a) / static_cast<uint32_t>(b);
  return a / b;
}

// The axes that number a tensor's runs of elements.
struct Extents {
  int rank = 0;
  int64_t of[kMaxRank] = {};

  // Calls visit(axis, coordinate) for each coordinate of the row-major index `flat`.
  template <class Visitor>
  UPSWEEP_INLINE void Unravel(int64_t flat, Visitor&& visit) const {
    UPSWEEP_NO_UNROLL
    for (int axis = rank - 1; axis > 0; --axis) {
      const int64_t rest = Quotient(flat, of[axis]);
      visit(axis, flat - rest * of[axis]);
      flat = rest;
    }
    visit(0, flat);
  }
};

// A tensor as runs of elements. Strides count elements; `data` is null if the tensor is absent.
struct Operand {
  void* data = nullptr;
  DType dtype = DType::kF32;
  // From one element of a run to the next.
  int64_t step = 0;
  // For each axis of the Extents.
  int64_t strides[kMaxRank] = {};
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_LAYOUT_H_
