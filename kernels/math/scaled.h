// A float whose exponent cannot overflow, so that regrouping a product cannot either.

#ifndef UPSWEEP_KERNELS_MATH_SCALED_H_
#define UPSWEEP_KERNELS_MATH_SCALED_H_

#include <cmath>
#include <cstdint>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/portable.h"

namespace upsweep::kernels {

// mantissa x 2^exponent. Zero, infinity and NaN stay in the mantissa; any other has a magnitude in
// [2, 4), or no less than 2^-51 straight after Of() a subnormal.
struct Scaled {
  double mantissa;
  int64_t exponent;

  static UPSWEEP_INLINE Scaled One() { return {2.0, -1}; }

  // x x 2^exponent, exactly.
  static UPSWEEP_INLINE Scaled Of(double x, int64_t exponent = 0) {
    const int32_t shift = Clamp(ExponentField(x), 1, 2046) - 1024;
    return {x * PowerOfTwo(-shift), exponent + shift};
  }

  UPSWEEP_INLINE Scaled Times(Scaled other) const {
    return Of(mantissa * other.mantissa, exponent + other.exponent);
  }
  UPSWEEP_INLINE Scaled Times(double x) const { return Times(Of(x)); }
  // The same value as for a double: an f32 cannot take the product out of f64's normal range.
  UPSWEEP_INLINE Scaled Times(float x) const { return Of(mantissa * x, exponent); }

  // Rounded once: the first multiplication is exact.
  UPSWEEP_INLINE double ToDouble() const {
    const auto clamped = static_cast<int32_t>(Clamp<int64_t>(exponent, -2000, 2000));
    const int32_t half = clamped >> 1;
    return (mantissa * PowerOfTwo(half)) * PowerOfTwo(clamped - half);
  }

  // *this x `x` + `addend`. The scaling goes one way in three steps, so that no step overflows
  // unless the product does.
  UPSWEEP_INLINE double MultiplyAdd(double x, double addend) const {
    const auto clamped = static_cast<int32_t>(Clamp<int64_t>(exponent, -2400, 2400));
    const int32_t third = clamped / 3;
    const double factor = PowerOfTwo(third);
    return fma(mantissa * PowerOfTwo(clamped - 2 * third), (x * factor) * factor, addend);
  }
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_MATH_SCALED_H_
