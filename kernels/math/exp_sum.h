// Sums of exponentials that neither overflow nor step down, and their logarithms.
//
// Everything here is built from IEEE operations alone, so that it has the same bits on every
// device, which no maths library promises.

#ifndef UPSWEEP_KERNELS_MATH_EXP_SUM_H_
#define UPSWEEP_KERNELS_MATH_EXP_SUM_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/portable.h"

namespace upsweep::kernels {

inline constexpr double kLog2E = 0x1.71547652b82fep+0;
inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;
inline constexpr double kLn2Remainder = 0x1.abc9e3b39803fp-56;

template <int kN>
inline constexpr double kFactorial = kN * kFactorial<kN - 1>;
template <>
inline constexpr double kFactorial<0> = 1;

// Taylor's series for exp(r), divided by r^kTerm, from that term on.
template <int kDegree, int kTerm = 0>
UPSWEEP_INLINE double ExpSeries(double r) {
  constexpr double kCoefficient = 1 / kFactorial<kTerm>;
  if constexpr (kTerm == kDegree) {
    return kCoefficient;
  } else {
    return fma(ExpSeries<kDegree, kTerm + 1>(r), r, kCoefficient);
  }
}

// log(sum x 2^exponent) for a positive normal `sum` and an i64 or a small f64 exponent. It never
// decreases as that value grows: t below is one rounding of an increasing function, and the series
// of log(m) = 2 atanh(t) has only positive terms, so that every operation is monotone.
template <int kTerms, class Exponent>
UPSWEEP_INLINE double MonotoneLog(double sum, Exponent exponent) {
  // Without its last bit, m + 1 is exact.
  const auto m = BitCast<double>((BitCast<uint64_t>(sum) & 0x000ffffffffffffe) | 0x3ffULL << 52);
  const double t = (m - 1) / (m + 1);
  const double square = t * t;
  double series = 2.0 / (2 * kTerms - 1);
  UPSWEEP_UNROLL
  for (int term = kTerms - 2; term >= 0; --term) series = fma(series, square, 2.0 / (2 * term + 1));
  // Capped, a binade's last result is at most the next one's first.
  double fraction = Min(t * series, kLn2);
  const auto binade = static_cast<double>(exponent + (ExponentField(sum) - 1023));
  if constexpr (std::is_integral_v<Exponent>) {
    // Here several binades round to one double, and the fraction would fall between them.
    fraction = fabs(binade) < 0x1p53 ? fraction : 0.0;
  }
  return fma(binade, kLn2, fraction);
}

// Precise enough for results of f32 or narrower: sum x 2^exponent with an f64 sum. The exponent is
// a multiple of 512, so that for most data it is the same everywhere and adding is one operation.
struct NarrowExpSum {
  // From this magnitude on, the largest element is the answer to within the promised error.
  static constexpr double kLimit = 0x1p29;

  double sum;
  double exponent;

  static UPSWEEP_INLINE NarrowExpSum Zero() { return {0.0, 0.0}; }

  // exp(x) for |x| <= kLimit.
  static UPSWEEP_INLINE NarrowExpSum Exp(double x) {
    // Adding one of these rounds to an integer, or to a multiple of 512.
    constexpr double kToInteger = 0x1.8p52;
    constexpr double kToMultiple = 0x1.8p61;
    const double shifted = fma(x, kLog2E, kToInteger);
    const double k = shifted - kToInteger;
    const double coarse = (k + kToMultiple) - kToMultiple;
    const uint64_t fine = BitCast<uint64_t>(shifted - coarse) << 52;
    return {BitCast<double>(BitCast<uint64_t>(ExpSeries<8>(fma(-k, kLn2, x))) + fine), coarse};
  }

  UPSWEEP_INLINE NarrowExpSum OrZero(bool keep) const {
    return {keep ? sum : 0.0, keep ? exponent : 0.0};
  }

  // One rounding of the exact sum, whichever way it goes.
  UPSWEEP_INLINE NarrowExpSum Plus(NarrowExpSum other) const {
    if (exponent == other.exponent) [[likely]] {
      return {sum + other.sum, exponent};
    }
    const bool leads = other.sum == 0 || (sum != 0 && exponent > other.exponent);
    const double factor = fabs(exponent - other.exponent) == 512 ? 0x1p-512 : 0.0;
    return {fma(leads ? other.sum : sum, factor, leads ? sum : other.sum),
            leads ? exponent : other.exponent};
  }

  // a + (b + (c + d)), with one test where only d changes from call to call.
  static UPSWEEP_INLINE NarrowExpSum Nest(NarrowExpSum a, NarrowExpSum b, NarrowExpSum c,
                                          NarrowExpSum d) {
    const bool alike = (a.exponent == b.exponent) & (a.exponent == c.exponent);
    if (alike & (a.exponent == d.exponent)) [[likely]] {
      return {a.sum + (b.sum + (c.sum + d.sum)), a.exponent};
    }
    return a.Plus(b.Plus(c.Plus(d)));
  }

  UPSWEEP_INLINE double Log() const { return MonotoneLog<9>(sum, exponent); }
};

// For f64 results. An f64 sum would lose up to 2^-53 of itself in each of some 70 additions, which
// is more than the promised error, so this one is in fixed point.
struct WideExpSum {
  static constexpr double kLimit = 0x1p55;
  // Leaves room for 2^50 terms.
  static constexpr int kFractionBits = 76;

  uint64_t high;
  uint64_t low;
  int64_t exponent;

  static UPSWEEP_INLINE WideExpSum Zero() { return {0, 0, -(int64_t{1} << 60)}; }

  static UPSWEEP_INLINE WideExpSum Exp(double x) {
    const double k = rint(x * kLog2E);
    // The clamp acts only where x is so large that the remainder is below its last place.
    const double r = Clamp(fma(-k, kLn2Remainder, fma(-k, kLn2, x)), -1.0, 1.0);
    const auto digits = static_cast<int64_t>(ExpSeries<13>(r) * 0x1p61);
    return Of(static_cast<Uint128>(digits) << (kFractionBits - 61), static_cast<int64_t>(k));
  }

  UPSWEEP_INLINE WideExpSum OrZero(bool keep) const { return keep ? *this : Zero(); }

  UPSWEEP_INLINE WideExpSum Plus(WideExpSum other) const {
    const int64_t top = Max(exponent, other.exponent);
    return Of(ScaledTo(top) + other.ScaledTo(top), top);
  }

  static UPSWEEP_INLINE WideExpSum Nest(WideExpSum a, WideExpSum b, WideExpSum c, WideExpSum d) {
    return a.Plus(b.Plus(c.Plus(d)));
  }

  UPSWEEP_INLINE double Log() const {
    // Truncating `low` keeps it under one unit of `high`.
    const double sum = fma(static_cast<double>(high), 0x1p53, static_cast<double>(low >> 11));
    return MonotoneLog<17>(sum, exponent - (kFractionBits - 11));
  }

 private:
  static UPSWEEP_INLINE WideExpSum Of(Uint128 digits, int64_t exponent) {
    return {static_cast<uint64_t>(digits >> 64), static_cast<uint64_t>(digits), exponent};
  }

  UPSWEEP_INLINE Uint128 ScaledTo(int64_t top) const {
    return (Uint128{high} << 64 | low) >> Min<int64_t>(top - exponent, 127);
  }
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_MATH_EXP_SUM_H_
