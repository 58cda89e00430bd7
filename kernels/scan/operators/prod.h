#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_PROD_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_PROD_H_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/math/scaled.h"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/operators/config.h"

namespace upsweep::kernels {

template <bool kSkipsNan>
class FloatProd {
 public:
  using Value = double;
  using State = Scaled;
  using HotTypes = std::conditional_t<kSkipsNan, TypeList<>, TypeList<float>>;

  UPSWEEP_INLINE State Identity() const { return Scaled::One(); }
  UPSWEEP_INLINE State Seed(Value init) const { return Scaled::One().Times(Scaled::Of(init)); }

  UPSWEEP_INLINE State Append(State product, const Element<Value>& element) const {
    return product.Times(Scaled::Of(FactorOf(element)));
  }

  UPSWEEP_INLINE State Combine(State left, State right) const { return left.Times(right); }

  // Mantissas under 4 cannot overflow in 32 steps, and scaling them changes no rounding.
  UPSWEEP_INLINE State LinkOf(State product) const { return product; }
  UPSWEEP_INLINE State Follow(State left, State right) const {
    return {left.mantissa * right.mantissa, left.exponent + right.exponent};
  }

  UPSWEEP_INLINE Value Finish(State product) const { return product.ToDouble(); }

  struct Unscaled {
    UPSWEEP_INLINE State Append(State product, const Element<Value>& element) const {
      return {product.mantissa * FactorOf(element), product.exponent};
    }
    UPSWEEP_INLINE Value Finish(State product) const { return product.ToDouble(); }
  };

  UPSWEEP_INLINE bool Suits(const Element<Value>& element) const {
    return Scaled::IsModerate(FactorOf(element));
  }
  UPSWEEP_INLINE bool Suits(State /*product*/) const { return true; }
  UPSWEEP_INLINE Unscaled Shortcut() const { return {}; }
  UPSWEEP_INLINE State Settle(State product) const {
    return Scaled::Of(product.mantissa, product.exponent);
  }

 private:
  static UPSWEEP_INLINE double FactorOf(const Element<Value>& element) {
    return kSkipsNan && IsNan(element.value) ? 1.0 : element.value;
  }
};

class IntegerProd : public WrappingAccumulator {
 public:
  using WrappingAccumulator::WrappingAccumulator;

  UPSWEEP_INLINE State Identity() const { return 1; }

  UPSWEEP_INLINE State Append(State product, const Element<Value>& element) const {
    return product * element.value;
  }

  UPSWEEP_INLINE State Combine(State left, State right) const { return left * right; }

  UPSWEEP_INLINE bool Overflows(State before, const Element<Value>& element) const {
    // In magnitudes, as the product of two u64 does not fit a signed 128-bit integer.
    const bool a_negative = state_.IsNegative(before);
    const bool b_negative = element_.IsNegative(element.value);
    const Uint128 magnitude = Uint128{a_negative ? 0 - before : before} *
                              (b_negative ? 0 - element.value : element.value);
    return magnitude >
           (a_negative != b_negative ? 0 - static_cast<uint64_t>(range_.lowest) : range_.highest);
  }

  UPSWEEP_INLINE bool Suits(State /*product*/) const { return wraps_; }
  UPSWEEP_INLINE Unchecked<IntegerProd> Shortcut() const { return {*this}; }
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_PROD_H_
