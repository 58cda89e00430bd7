#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_SUM_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_SUM_H_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/operators/config.h"

namespace upsweep::kernels {

template <bool kSkipsNan>
class FloatSum {
 public:
  using Value = double;
  using State = double;
  using HotTypes =
      std::conditional_t<kSkipsNan, TypeList<>, TypeList<float, double, BFloat16, Float16>>;

  // Only -0 leaves every sum, -0 included, as it is.
  UPSWEEP_INLINE State Identity() const { return -0.0; }
  UPSWEEP_INLINE State Empty() const { return 0.0; }
  UPSWEEP_INLINE State Seed(Value init) const { return init; }

  UPSWEEP_INLINE State Append(State sum, const Element<Value>& element) const {
    return sum + (kSkipsNan && IsNan(element.value) ? 0.0 : element.value);
  }

  UPSWEEP_INLINE State Combine(State left, State right) const { return left + right; }

  UPSWEEP_INLINE State Nest(State tiles, State groups, State leaves, State leaf) const {
    return tiles + (groups + (leaves + leaf));
  }

  UPSWEEP_INLINE Value Finish(State sum) const { return sum; }
};

class IntegerSum : public WrappingAccumulator {
 public:
  using HotTypes = TypeList<int32_t>;

  explicit IntegerSum(const OperatorConfig& config) : WrappingAccumulator(config) {
    const IntegerRange input = RangeOf(config.input);
    const Int128 lowest = range_.lowest - Int128{8} * input.lowest;
    const Int128 highest = range_.highest - Int128{8} * input.highest;
    safe_lowest_ = static_cast<uint64_t>(lowest);
    safe_count_ = highest > lowest ? static_cast<uint64_t>(highest - lowest) : 0;
  }

  UPSWEEP_INLINE State Identity() const { return 0; }

  UPSWEEP_INLINE State Append(State sum, const Element<Value>& element) const {
    return sum + element.value;
  }

  UPSWEEP_INLINE State Combine(State left, State right) const { return left + right; }

  UPSWEEP_INLINE bool Overflows(State before, const Element<Value>& element) const {
    // The exact sum has a 65th bit: the operands' signs plus the carry. It must be the result's
    // sign.
    const uint64_t x = element.value;
    const uint64_t after = before + x;
    const uint64_t carry = (before & x) | ((before | x) & ~after);
    const uint64_t lost = carry ^ ((before ^ after) & state_.sign_bit) ^ (x & element_.sign_bit);
    const auto lowest = static_cast<uint64_t>(range_.lowest);
    return (static_cast<int64_t>(lost) < 0) | (after - lowest > range_.highest - lowest);
  }

  UPSWEEP_INLINE bool Suits(State sum) const { return wraps_ | (sum - safe_lowest_ < safe_count_); }
  UPSWEEP_INLINE Unchecked<IntegerSum> Shortcut() const { return {*this}; }

 private:
  // The sums that no 8 elements can take out of the output's range.
  uint64_t safe_lowest_;
  uint64_t safe_count_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_SUM_H_
