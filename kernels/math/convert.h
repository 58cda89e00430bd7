// Conversions between stored elements and the values that operators compute with.

#ifndef UPSWEEP_KERNELS_MATH_CONVERT_H_
#define UPSWEEP_KERNELS_MATH_CONVERT_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "upsweep/kernels/dtype.h"
#include "upsweep/kernels/portable.h"

namespace upsweep::kernels {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// 2^exponent for an exponent in [-1022, 1023], and 0 for -1023.
UPSWEEP_INLINE double PowerOfTwo(int32_t exponent) {
  return BitCast<double>(static_cast<uint64_t>(static_cast<uint32_t>(exponent + 1023)) << 52);
}

// The biased exponent: 0 for zeros and subnormals, 2047 for infinities and NaN.
UPSWEEP_INLINE int32_t ExponentField(double x) {
  return static_cast<int32_t>(BitCast<uint64_t>(x) >> 52) & 0x7ff;
}

// Rounds to a 16-bit float in one step; going through f32 would round twice.
template <int kFractionBits>
UPSWEEP_INLINE uint16_t RoundToHalfWidth(double x) {
  constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  // 2^(kBias + 1) has the encoding of infinity.
  const double magnitude = Min(fabs(x), PowerOfTwo(kBias + 1));
  const int32_t exponent = Max(ExponentField(magnitude) - 1023, 1 - kBias);
  // The last place of `shifter` is the narrow type's, so the addition does the rounding.
  const double shifter = PowerOfTwo(Min(exponent, kBias + 1) + 52 - kFractionBits);
  const double rounded = (magnitude + shifter) - shifter;
  const uint64_t bits =
      BitCast<uint64_t>(rounded * PowerOfTwo(kBias - 1023)) >> (52 - kFractionBits);
  return static_cast<uint16_t>(bits | ((BitCast<uint64_t>(x) >> 48) & 0x8000));
}

// An element as the nearest C++ arithmetic type that holds it exactly.
template <class T>
UPSWEEP_INLINE T Unpack(T x) {
  return x;
}

UPSWEEP_INLINE uint8_t Unpack(Bool x) { return x.byte != 0 ? 1 : 0; }

UPSWEEP_INLINE float Unpack(BFloat16 x) { return BitCast<float>(uint32_t{x.bits} << 16); }

UPSWEEP_INLINE float Unpack(Float16 x) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  const uint32_t shifted = (x.bits & 0x7fffU) << 13;
  const auto finite = BitCast<uint32_t>(BitCast<float>(shifted) * 0x1p112F);
  const uint32_t magnitude = shifted >= (0x7c00U << 13) ? shifted | 0x7f800000U : finite;
  return BitCast<float>(magnitude | ((x.bits & 0x8000U) << 16));
#endif
}

// Between f32 and f64, in instructions that nvcc's --use_fast_math cannot make flush subnormals.
UPSWEEP_INLINE double ToDouble(float x) {
#ifdef __CUDA_ARCH__
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
#else
  return x;
#endif
}

UPSWEEP_INLINE float ToFloat(double x) {
#ifdef __CUDA_ARCH__
  float narrow;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(x));
  return narrow;
#else
  return static_cast<float>(x);
#endif
}

// Reads an element as f64, or as the sign-extended bits of an integer.
template <class Value, class T>
UPSWEEP_INLINE Value Widen(T x) {
  if constexpr (std::is_same_v<Value, double> && std::is_same_v<decltype(Unpack(x)), float>) {
    return ToDouble(Unpack(x));
  } else {
    return static_cast<Value>(Unpack(x));  // NOLINT(bugprone-signed-char-misuse)
  }
}

// Rounds to nearest, ties to even. A NaN may become anything.
template <class T>
  requires kIsFloat<T>
UPSWEEP_INLINE T RoundNumber(double x) {
  if constexpr (std::is_same_v<T, double>) {
    return x;
  } else if constexpr (std::is_same_v<T, float>) {
    return ToFloat(x);
  } else {
    constexpr bool kBrain = std::is_same_v<T, BFloat16>;
    uint16_t bits;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if constexpr (kBrain) {
      asm("cvt.rn.bf16.f64 %0, %1;" : "=h"(bits) : "d"(x));
    } else {
      asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x));
    }
#else
    bits = RoundToHalfWidth<(kBrain ? 7 : 10)>(x);
#endif
    return {bits};
  }
}

// Likewise, but every NaN becomes the positive quiet one with no payload.
template <class T>
  requires kIsFloat<T>
UPSWEEP_INLINE T Narrow(double x) {
  const T rounded = RoundNumber<T>(x);
  if constexpr (std::is_floating_point_v<T>) {
    return IsNan(rounded) ? static_cast<T>(kNan) : rounded;
  } else {
    constexpr uint16_t kQuietNan = std::is_same_v<T, BFloat16> ? 0x7fc0 : 0x7e00;
    return {IsNan(x) ? kQuietNan : rounded.bits};
  }
}

// Keeps an integer's low bits.
template <class T>
  requires(!kIsFloat<T>)
UPSWEEP_INLINE T Narrow(uint64_t bits) {
  if constexpr (std::is_same_v<T, Bool>) {
    return {static_cast<uint8_t>(bits & 1)};
  } else {
    return static_cast<T>(bits);
  }
}

// f64 values come from every type and go to floats; integer values come from and go to integers.
template <class Value, class T>
inline constexpr bool kLoads = kIsFloat<Value> || !kIsFloat<T>;
template <class Value, class T>
inline constexpr bool kStores = kIsFloat<Value> == kIsFloat<T>;

template <class Value>
UPSWEEP_INLINE Value LoadAs(const void* data, DType dtype, int64_t index) {
  return VisitDType(dtype, [&]<class T>(T) {
    if constexpr (kLoads<Value, T>) {
      return Widen<Value>(static_cast<const T*>(data)[index]);
    } else {
      return Value{};
    }
  });
}

template <class Value>
UPSWEEP_INLINE void StoreAs(void* data, DType dtype, int64_t index, Value value) {
  VisitDType(dtype, [&]<class T>(T) {
    if constexpr (kStores<Value, T>) static_cast<T*>(data)[index] = Narrow<T>(value);
  });
}

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_MATH_CONVERT_H_
