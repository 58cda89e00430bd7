// Sums of exponentials that neither overflow nor step down, and their logarithms.
//
// Everything here is built from IEEE operations alone, so that it has the same bits on every
// device, which no maths library promises.

#ifndef UPSWEEP_KERNELS_MATH_EXP_SUM_H_
#define UPSWEEP_KERNELS_MATH_EXP_SUM_H_

#include <bit>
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
inline constexpr int64_t kFactorial = kN * kFactorial<kN - 1>;
template <>
inline constexpr int64_t kFactorial<0> = 1;

// 1 / n!. With kShort it is rounded to 21 bits, and so fits inside a GPU instruction instead of
// taking two more.
template <bool kShort, int kN>
inline constexpr double kCoefficient = [] {
  const double exact = 1.0 / kFactorial<kN>;
  return kShort ? std::bit_cast<double>((std::bit_cast<uint64_t>(exact) + (1U << 31)) >> 32 << 32)
                : exact;
}();

// Taylor's series for exp(r), divided by r^kTerm, from that term on. Terms from kFirstShort on are
// too small for their coefficients' low bits to matter.
template <int kDegree, int kFirstShort, int kTerm = 0>
UPSWEEP_INLINE double ExpSeries(double r) {
  constexpr double kFactor = kCoefficient<(kTerm >= kFirstShort), kTerm>;
  if constexpr (kTerm == kDegree) {
    return kFactor;
  } else {
    return fma(ExpSeries<kDegree, kFirstShort, kTerm + 1>(r), r, kFactor);
  }
}

// Likewise for 2 atanh(t) / t, in powers of t squared.
template <int kDegree, int kTerm = 0>
UPSWEEP_INLINE double AtanhSeries(double square) {
  constexpr double kFactor = 2.0 / (2 * kTerm + 1);
  if constexpr (kTerm == kDegree) {
    return kFactor;
  } else {
    return fma(AtanhSeries<kDegree, kTerm + 1>(square), square, kFactor);
  }
}

// n / d, correctly rounded, for n in [0, 1) and d in [2, 3). On a GPU it is Newton's method and a
// final correction, without the general division's tests for extreme operands.
UPSWEEP_INLINE double SmallQuotient(double n, double d) {
#ifdef __CUDA_ARCH__
  double reciprocal;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(reciprocal) : "d"(d));
  const double error = fma(-d, reciprocal, 1.0);
  reciprocal = fma(reciprocal, fma(error, error, error), reciprocal);
  reciprocal = fma(reciprocal, fma(-d, reciprocal, 1.0), reciprocal);
  const double quotient = n * reciprocal;
  return fma(fma(-d, quotient, n), reciprocal, quotient);
#else
  return n / d;
#endif
}

// The next two give log(m) for m in [1, 2), from 0 up to at most kLn2. Neither ever decreases.

// To within a few units of the last place. t is one rounding of an increasing function, and the
// series of log(m) = 2 atanh(t) has only positive terms, so that every operation is monotone.
UPSWEEP_INLINE double FineLog(double m) {
  // Without its last bit, m + 1 is exact.
  m = BitCast<double>(BitCast<uint64_t>(m) & ~uint64_t{1});
  const double t = SmallQuotient(m - 1, m + 1);
  return Min(t * AtanhSeries<16>(t * t), kLn2);
}

// To within 2^-29. The polynomial is the minimax fit that has the logarithm's value and slope at 1,
// and its value at 2. Its argument is cut to 33 bits, so each step outweighs all rounding errors.
UPSWEEP_INLINE double CoarseLog(double m) {
  constexpr double kFactors[] = {0x1.14aecp-6,         -0x1.a27ap-5,          0x1.98544p-4,
                                 -0x1.312aep-3,        0x1.8fcddb0c21b6ap-3,  -0x1.fe5ed6e6dfbf8p-3,
                                 0x1.5542a50cdcbb3p-2, -0x1.ffff56a03678ep-2, 1};
  const auto u = BitCast<double>(BitCast<uint64_t>(m - 1) >> 20 << 20);
  double series = -0x1.56de5p-9;
  UPSWEEP_UNROLL
  for (const double factor : kFactors) series = fma(series, u, factor);
  return series * u;
}

// x times 2^power, if both are normal. Only the high word changes.
UPSWEEP_INLINE double Scale(double x, uint32_t power) {
  const auto bits = BitCast<uint64_t>(x);
  const uint32_t high = static_cast<uint32_t>(bits >> 32) + (power << 20);
  return BitCast<double>(uint64_t{high} << 32 | static_cast<uint32_t>(bits));
}

// Of a positive normal number.
UPSWEEP_INLINE int32_t BinadeOf(double x) {
  return static_cast<int32_t>(BitCast<uint64_t>(x) >> 52) - 1023;
}

// Adding it rounds to an integer, which is then in the low bits.
inline constexpr double kToInteger = 0x1.8p52;

// Both kinds of sum have quicker ways to the same bits, for exponentials of an x with
// |x| < kSmall and sums that are IsSmall: PlusSmall, and NestSmall and SmallLog after that.

// Precise enough for results of f32 or narrower: sum x 2^exponent with an f64 sum. The exponent is
// a multiple of 512, so that for most data it is the same everywhere and adding is one operation.
struct NarrowExpSum {
  // From this magnitude on, the largest element is the answer to within the promised error.
  static constexpr double kLimit = 0x1p29;
  static constexpr double kSmall = 177;

  double sum;
  double exponent;

  static UPSWEEP_INLINE NarrowExpSum Zero() { return {0.0, 0.0}; }

  // exp(x) for |x| <= kLimit.
  static UPSWEEP_INLINE NarrowExpSum Exp(double x) {
    // Adding it rounds to a multiple of 512.
    constexpr double kToMultiple = 0x1.8p61;
    const double coarse = ((fma(x, kLog2E, kToInteger) - kToInteger) + kToMultiple) - kToMultiple;
    return {ExpOver(x, coarse), coarse};
  }

  UPSWEEP_INLINE NarrowExpSum OrZero(bool keep) const {
    return {keep ? sum : 0.0, keep ? exponent : 0.0};
  }

  // For one with the same exponent.
  UPSWEEP_INLINE NarrowExpSum PlusAlike(NarrowExpSum other) const {
    return {sum + other.sum, exponent};
  }

  // One rounding of the exact sum.
  UPSWEEP_INLINE NarrowExpSum Plus(NarrowExpSum other) const {
    if (exponent == other.exponent) [[likely]] {
      return PlusAlike(other);
    }
    const bool leads = (other.sum == 0) | ((sum != 0) & (exponent > other.exponent));
    const double apart = fabs(exponent - other.exponent) == 512 ? 0x1p-512 : 0.0;
    return {fma(leads ? other.sum : sum, apart, leads ? sum : other.sum),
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

  UPSWEEP_INLINE double Log() const {
    return fma(exponent + BinadeOf(sum), kLn2, CoarseLog(Scale(sum, -BinadeOf(sum))));
  }

  UPSWEEP_INLINE bool IsSmall() const { return exponent == 0; }
  UPSWEEP_INLINE NarrowExpSum PlusSmall(double x) const { return {sum + ExpOver(x, 0), 0}; }
  static UPSWEEP_INLINE NarrowExpSum NestSmall(NarrowExpSum a, NarrowExpSum b, NarrowExpSum c,
                                               NarrowExpSum d) {
    return {a.sum + (b.sum + (c.sum + d.sum)), 0};
  }
  UPSWEEP_INLINE double SmallLog() const { return Log(); }

 private:
  // exp(x) / 2^coarse.
  static UPSWEEP_INLINE double ExpOver(double x, double coarse) {
    const double shifted = fma(x, kLog2E, kToInteger);
    const double series = ExpSeries<8, 4>(fma(-(shifted - kToInteger), kLn2, x));
    return Scale(series, BitCast<uint64_t>(shifted - coarse));
  }
};

// For f64 results. An f64 sum would lose up to 2^-53 of itself in each of some 70 additions, which
// is more than the promised error, so this one is in fixed point.
struct WideExpSum {
  static constexpr double kLimit = 0x1p55;
  static constexpr double kSmall = 0x1p27;
  // Leaves room for 2^50 terms.
  static constexpr int kFractionBits = 76;

  uint64_t high;
  uint64_t low;
  int64_t exponent;

  static UPSWEEP_INLINE WideExpSum Zero() { return {0, 0, -(int64_t{1} << 60)}; }

  static UPSWEEP_INLINE WideExpSum Exp(double x) {
    const double k = rint(x * kLog2E);
    // The clamp acts only where x is so large that the remainder is below its last place.
    return Term(Clamp(Remainder(x, k), -1.0, 1.0), static_cast<int64_t>(k));
  }

  UPSWEEP_INLINE WideExpSum OrZero(bool keep) const { return keep ? *this : Zero(); }

  UPSWEEP_INLINE WideExpSum Plus(WideExpSum other) const {
    const int64_t top = Max(exponent, other.exponent);
    return Of(Shifted<4>(Min<int64_t>(top - exponent, 128)) +
                  other.Shifted<4>(Min<int64_t>(top - other.exponent, 128)),
              top);
  }

  static UPSWEEP_INLINE WideExpSum Nest(WideExpSum a, WideExpSum b, WideExpSum c, WideExpSum d) {
    return a.Plus(b.Plus(c.Plus(d)));
  }

  UPSWEEP_INLINE double Log() const { return LogWith(exponent); }

  UPSWEEP_INLINE bool IsSmall() const { return exponent < kSmallExponent; }
  UPSWEEP_INLINE WideExpSum PlusSmall(double x) const {
    const double shifted = x * kLog2E + kToInteger;
    const auto k = static_cast<int32_t>(BitCast<uint64_t>(shifted));
    return Before(Term(Remainder(x, shifted - kToInteger), k));
  }
  static UPSWEEP_INLINE WideExpSum NestSmall(WideExpSum a, WideExpSum b, WideExpSum c,
                                             WideExpSum d) {
    return a.Before<4>(b.Before(c.Before(d)));
  }
  UPSWEEP_INLINE double SmallLog() const { return LogWith(static_cast<int32_t>(exponent)); }

 private:
  static constexpr int64_t kSmallExponent = 1 << 29;

  static UPSWEEP_INLINE WideExpSum Of(Uint128 digits, int64_t exponent) {
    return {static_cast<uint64_t>(digits >> 64), static_cast<uint64_t>(digits), exponent};
  }

  // x - k log(2).
  static UPSWEEP_INLINE double Remainder(double x, double k) {
    return fma(-k, kLn2Remainder, fma(-k, kLn2, x));
  }

  // exp(r) x 2^k.
  static UPSWEEP_INLINE WideExpSum Term(double r, int64_t k) {
    const auto digits = static_cast<uint64_t>(ExpSeries<13, 14>(r) * 0x1p61);
    return Of(Uint128{digits} << (kFractionBits - 61), k);
  }

  // Its digits over 2^by, rounded down. They have at most so many words of 32 bits.
  template <int kWords>
  UPSWEEP_INLINE Uint128 Shifted(uint32_t by) const {
    const Uint128 digits = Uint128{high} << 64 | low;
#ifdef __CUDA_ARCH__
    // A shift that is too long, or negative, leaves 0. That takes half the compiler's instructions.
    const auto word = [&](int pair, int less) -> uint32_t {
      uint64_t bits = digits >> 32 * pair;
      asm("shr.b64 %0, %0, %1;" : "+l"(bits) : "r"(by - 32 * less));
      return bits;
    };
    uint32_t words[4] = {};
    words[kWords - 1] = __funnelshift_rc(digits >> 32 * (kWords - 1), 0, by);
    UPSWEEP_UNROLL
    for (int to = 0; to < kWords - 1; ++to) {
      UPSWEEP_UNROLL
      for (int from = to; from < kWords - 1; ++from) words[to] |= word(from, from - to);
    }
    return Uint128{uint64_t{words[3]} << 32 | words[2]} << 64 | uint64_t{words[1]} << 32 | words[0];
#else
    return digits >> Min(by, 127U);
#endif
  }

  // For a `later` that has had a small term. Beside that, an exponent which is too low for 32 bits
  // leaves nothing anyway. The sums within a tile have three words.
  template <int kWords = 3>
  UPSWEEP_INLINE WideExpSum Before(WideExpSum later) const {
    const auto own = static_cast<int32_t>(Max(exponent, -kSmallExponent));
    const auto other = static_cast<int32_t>(later.exponent);
    const int32_t top = Max(own, other);
    return Of(Shifted<kWords>(top - own) + later.Shifted<3>(top - other), top);
  }

  template <class Exponent>
  UPSWEEP_INLINE double LogWith(Exponent own) const {
    // Truncating `low` keeps it under one unit of `high`.
    const double sum = fma(static_cast<double>(high), 0x1p53, static_cast<double>(low >> 11));
    const auto binade = static_cast<double>(own + (BinadeOf(sum) - (kFractionBits - 11)));
    // Past this, several binades round to one double, and the fraction would fall between them.
    const bool is_exact = sizeof(Exponent) == 4 || fabs(binade) < 0x1p53;
    const double fraction = FineLog(Scale(sum, -BinadeOf(sum)));
    return fma(binade, kLn2, is_exact ? fraction : 0.0);
  }
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_MATH_EXP_SUM_H_
