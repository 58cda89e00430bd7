// Elements as a kernel stages them: their own bits, in the low bytes of a cell that is also wide
// enough for their result. They become an operator's values a batch at a time, so one kernel serves
// every pair of types for a branch in each batch.

#ifndef UPSWEEP_KERNELS_CUDA_CELL_CUH_
#define UPSWEEP_KERNELS_CUDA_CELL_CUH_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/math/convert.h"

namespace upsweep::kernels::cuda {

template <size_t kBytes>
using Bits = std::conditional_t<
    kBytes == 1, uint8_t,
    std::conditional_t<kBytes == 2, uint16_t, std::conditional_t<kBytes == 4, uint32_t, uint64_t>>>;

// Calls visit(T{}) with the unsigned type of this size.
template <class Visitor>
__device__ __forceinline__ void VisitSize(int size, const Visitor& visit) {
  if (size >= 4) return size == 4 ? visit(uint32_t{}) : visit(uint64_t{});
  return size == 2 ? visit(uint16_t{}) : visit(uint8_t{});
}

struct Format {
  static Format Of(DType dtype) { return {dtype, static_cast<int>(SizeOf(dtype))}; }

  DType dtype;
  int size;
};

// The cells of a batch, or what there is of one.
struct Stretch {
  int at;
  int count;
  // Whether `at` is a multiple of the batch's size in the whole warp.
  bool aligned;
};

// Sets the values from the bits of this type that read(elements) gives.
template <bool kFloatsOnly, class Value, int kCount, class Reader>
__device__ __forceinline__ void Decode(DType dtype, Value (&values)[kCount], const Reader& read) {
  VisitDType(dtype, [&]<class T>(T) {
    if constexpr (kLoads<Value, T> && (kIsFloat<T> || !kFloatsOnly)) {
      Bits<sizeof(T)> elements[kCount];
      read(elements);
      UPSWEEP_UNROLL
      for (int i = 0; i < kCount; ++i) values[i] = Widen<Value>(BitCast<T>(elements[i]));
    } else {
      __builtin_unreachable();
    }
  });
}

// The bits of elements whose size is known only at run time.
template <int kCount>
struct Words {
  template <class T>
  __device__ __forceinline__ void Set(int i, T bits) {
    low[i] = static_cast<uint32_t>(bits);
    if constexpr (sizeof(T) == 8) high[i] = static_cast<uint32_t>(bits >> 32);
  }

  // As a reader for Decode.
  template <class T>
  __device__ __forceinline__ void operator()(T (&elements)[kCount]) const {
    UPSWEEP_UNROLL
    for (int i = 0; i < kCount; ++i)
      elements[i] = static_cast<T>(uint64_t{sizeof(T) == 8 ? high[i] : 0} << 32 | low[i]);
  }

  uint32_t low[kCount];
  uint32_t high[kCount];
};

template <class Value, int kCount>
__device__ __forceinline__ bool HasNan(const Value (&values)[kCount]) {
  bool found = false;
  // One instruction looks at two.
  UPSWEEP_UNROLL
  for (int i = 0; i < kCount; i += 2) found |= IsNan(values[i]) | IsNan(values[i + 1]);
  return found;
}

// Calls write(elements) with the bits of the values in this format. With kNumbers, none is NaN.
template <bool kNumbers = false, class Value, int kCount, class Writer>
__device__ __forceinline__ void Encode(Format format, const Value (&values)[kCount],
                                       const Writer& write) {
  const auto as = [&]<class T>(T) {
    Bits<sizeof(T)> elements[kCount];
    UPSWEEP_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kNumbers && kIsFloat<T>) {
        elements[i] = BitCast<Bits<sizeof(T)>>(RoundNumber<T>(values[i]));
      } else {
        elements[i] = BitCast<Bits<sizeof(T)>>(Narrow<T>(values[i]));
      }
    }
    write(elements);
  };
  if constexpr (!kIsFloat<Value>) {
    format.dtype == DType::kBool ? as(Bool{}) : VisitSize(format.size, as);
  } else if (format.size >= 4) {
    format.size == 4 ? as(float{}) : as(double{});
  } else {
    format.dtype == DType::kF16 ? as(Float16{}) : as(BFloat16{});
  }
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_CELL_CUH_
