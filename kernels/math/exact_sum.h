// A sum of f64 values with no rounding, which any number of threads can add to in any order.

#ifndef UPSWEEP_KERNELS_MATH_EXACT_SUM_H_
#define UPSWEEP_KERNELS_MATH_EXACT_SUM_H_

#include <bit>
#include <cstdint>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/portable.h"

namespace upsweep::kernels {

// A two's-complement integer in units of 2^-1074, with room for 2^63 of the largest f64. Values
// that are not finite are noted in a separate word. All start as zeros.
class ExactSum {
 public:
  // A finite f64 is digits x 2^place units.
  struct Digits {
    int64_t digits;
    int32_t place;
  };

  static UPSWEEP_INLINE Digits DigitsOf(double x) {
    const int32_t field = ExponentField(x);
    const auto magnitude = static_cast<int64_t>((BitCast<uint64_t>(x) & (kImplicitBit - 1)) |
                                                (field > 0 ? kImplicitBit : 0));
    return {BitCast<int64_t>(x) < 0 ? -magnitude : magnitude, Max(field - 1, 0)};
  }

  static UPSWEEP_INLINE void NoteNotFinite(double x, uint64_t* not_finite) {
    AtomicOr(not_finite, IsNan(x) ? kPlus | kMinus : x < 0 ? kMinus : kPlus);
  }

  // Without kShared, no other thread may be adding to this sum.
  template <bool kShared = true>
  UPSWEEP_INLINE void Add(double x, uint64_t* not_finite) {
    if (ExponentField(x) == 2047) return NoteNotFinite(x, not_finite);
    const auto [digits, place] = DigitsOf(x);
    AddDigits<kShared>(digits, place);
  }

  // Adds digits x 2^place units. Shifted by place % 64, the digits must fit 128 bits.
  template <bool kShared = true>
  UPSWEEP_INLINE void AddDigits(Int128 digits, int32_t place) {
    const bool negative = digits < 0;
    // Each addition passes its own carry on, so their interleaving does not matter.
    Uint128 rest = static_cast<Uint128>(negative ? -digits : digits) << (place % 64);
    UPSWEEP_NO_UNROLL
    for (int limb = place / 64; rest != 0 && limb < kLimbs; ++limb) {
      const auto part = static_cast<uint64_t>(rest);
      const uint64_t amount = negative ? 0 - part : part;
      const uint64_t before =
          kShared ? AtomicAdd(&limbs_[limb], amount) : (limbs_[limb] += amount) - amount;
      rest = (rest >> 64) + (negative ? before < part : before + part < before);
    }
  }

  // Adds a sum that no other thread is using, and leaves that at zero.
  void Absorb(ExactSum& other) {
    Uint128 carry = 0;
    for (int limb = 0; limb < kLimbs; ++limb, carry >>= 64) {
      carry += Uint128{limbs_[limb]} + other.limbs_[limb];
      limbs_[limb] = static_cast<uint64_t>(carry);
      other.limbs_[limb] = 0;
    }
  }

  // Rounds to nearest, ties to even, and destroys the sum.
  UPSWEEP_INLINE double Round(uint64_t not_finite) {
    if (not_finite != 0) {
      return not_finite == kPlus ? kInfinity : not_finite == kMinus ? -kInfinity : kNan;
    }
    const bool negative = (limbs_[kLimbs - 1] >> 63) != 0;
    if (negative) Negate();
    int top = kLimbs - 1;
    while (top > 1 && limbs_[top] == 0) --top;
    const Uint128 head = Uint128{limbs_[top]} << 64 | limbs_[top - 1];
    bool sticky = false;
    for (int limb = 0; limb < top - 1; ++limb) sticky = sticky || limbs_[limb] != 0;
    const double magnitude = RoundMagnitude(head, sticky, (top - 1) * 64);
    return negative ? -magnitude : magnitude;
  }

  // What Round would give for digits x 2^place units alone.
  static UPSWEEP_INLINE double RoundDigits(Int128 digits, int32_t place) {
    const double magnitude = RoundMagnitude(digits < 0 ? -digits : digits, false, place);
    return digits < 0 ? -magnitude : magnitude;
  }

 private:
  static constexpr int kLimbs = 34;
  static constexpr uint64_t kImplicitBit = uint64_t{1} << 52;
  static constexpr uint64_t kPlus = 1;
  static constexpr uint64_t kMinus = 2;

  // head x 2^place units. With `sticky` it is a little more, and `head` has over 54 bits.
  static UPSWEEP_INLINE double RoundMagnitude(Uint128 head, bool sticky, int32_t place) {
    if (head == 0) return 0;
    const auto high = static_cast<uint64_t>(head >> 64);
    const int width = high != 0 ? 64 + BitWidth(high) : BitWidth(static_cast<uint64_t>(head));
    // How far its last place is above `place`.
    const int shift = Max(width - 53, -place);
    auto digits = static_cast<uint64_t>(shift > 0 ? head >> shift : head << -shift);
    if (shift > 0) {
      const Uint128 rest = head << (128 - shift);
      constexpr Uint128 kHalf = Uint128{1} << 127;
      digits += rest > kHalf || (rest == kHalf && (sticky || digits % 2 == 1)) ? 1 : 0;
    }
    // The implicit bit, and a carry out of the digits, add to the exponent.
    const uint64_t bits = (static_cast<uint64_t>(place + shift) << 52) + digits;
    return BitCast<double>(Min(bits, uint64_t{0x7ff} << 52));
  }

  static UPSWEEP_INLINE int BitWidth(uint64_t bits) {
#ifdef __CUDA_ARCH__
    return 64 - __clzll(static_cast<int64_t>(bits));
#else
    return static_cast<int>(std::bit_width(bits));
#endif
  }

  UPSWEEP_INLINE void Negate() {
    bool carry = true;
    for (uint64_t& limb : limbs_) {
      limb = ~limb + carry;
      carry = carry && limb == 0;
    }
  }

  uint64_t limbs_[kLimbs];
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_MATH_EXACT_SUM_H_
