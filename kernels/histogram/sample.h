// Samples of every type in a form that compares exactly with f64 edges.

#ifndef UPSWEEP_KERNELS_HISTOGRAM_SAMPLE_H_
#define UPSWEEP_KERNELS_HISTOGRAM_SAMPLE_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/portable.h"

namespace upsweep::kernels {

// The nearest f64 on each side, which differ only for 64-bit integers. For any edge, x >= edge
// exactly when down >= edge, and x <= edge exactly when up <= edge.
struct Sample {
  double down;
  double up;
};

template <class T>
UPSWEEP_INLINE Sample SampleOf(T element, bool absolute) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    bool negative = false;
    if constexpr (std::is_signed_v<T>) negative = element < 0;
    const auto bits = static_cast<uint64_t>(element);
    const uint64_t magnitude = negative ? 0 - bits : bits;
#ifdef __CUDA_ARCH__
    const double inner = __ull2double_rd(magnitude);
    const double outer = __ull2double_ru(magnitude);
#else
    // All ones in the places that f64 has no digits for.
    uint64_t lost = magnitude >> 53;
    lost |= lost >> 1;
    lost |= lost >> 2;
    lost |= lost >> 4;
    lost |= lost >> 8;
    const auto inner = static_cast<double>(magnitude & ~lost);
    const double outer = (magnitude & lost) != 0 ? inner + static_cast<double>(lost + 1) : inner;
#endif
    return negative && !absolute ? Sample{-outer, -inner} : Sample{inner, outer};
  } else {
    const auto x = Widen<double>(element);
    return absolute ? Sample{fabs(x), fabs(x)} : Sample{x, x};
  }
}

// The type in which a sample's bin is first guessed. It holds `down` exactly.
template <class T>
using GuessType = std::conditional_t<sizeof(T) <= 2 || std::is_same_v<T, float>, float, double>;

template <class T>
UPSWEEP_INLINE GuessType<T> GuessValue(T element, bool absolute) {
  if constexpr (std::is_same_v<GuessType<T>, float>) {
    const auto x = Widen<float>(element);
    return absolute ? fabsf(x) : x;
  } else {
    return SampleOf(element, absolute).down;
  }
}

// The extent of some finite samples.
struct Span {
  double low = kInfinity;
  double high = -kInfinity;

  UPSWEEP_INLINE void Cover(Sample sample) {
    low = ((sample.down < low) & (sample.down > -kInfinity)) ? sample.down : low;
    high = ((sample.up > high) & (sample.up < kInfinity)) ? sample.up : high;
  }
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_HISTOGRAM_SAMPLE_H_
