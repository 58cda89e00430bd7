// What the built-in operators are made from.

#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_CONFIG_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_CONFIG_H_

#include <cstdint>

#include "upsweep/kernels/dtype.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels {

struct OperatorConfig {
  DType input;
  DType output;
  bool skip_nan;
  bool wrap;
  // Whether no index is returned, and no carry holds one.
  bool only_values;
  // Whether lines start from `init` or a carry.
  bool has_start;
  bool has_coefficients;
  double coefficient;
  double alpha;
  bool adjust;
  bool lagged;
};

// The types for which an operator gets GPU kernels of their own. They serve scans whose operands
// all have that type; the others branch on the types for each batch of elements.
template <class... T>
struct TypeList {};

// Reads 64 wrapped bits as the integer that they stand for.
struct Signedness {
  // 0 for u64. Narrower unsigned types are read as i64.
  uint64_t sign_bit;

  explicit Signedness(DType dtype) : sign_bit(dtype == DType::kU64 ? 0 : uint64_t{1} << 63) {}

  UPSWEEP_INLINE bool IsNegative(uint64_t bits) const { return (bits & sign_bit) != 0; }

  UPSWEEP_INLINE Int128 Exact(uint64_t bits) const {
    return IsNegative(bits) ? Int128{static_cast<int64_t>(bits)} : Int128{bits};
  }
};

// The shortcut of an operator whose results are known to fit.
template <class Op>
struct Unchecked {
  using Value = typename Op::Value;
  using State = typename Op::State;

  UPSWEEP_INLINE State Append(State state, const Element<Value>& element) const {
    return op.Append(state, element);
  }
  UPSWEEP_INLINE Value Finish(State state) const { return op.Finish(state); }

  const Op& op;
};

// What integer sums and products share. They accumulate with wrapping, which is associative, and
// check each step from the previous result: partial aggregates may overflow when no result does.
class WrappingAccumulator {
 public:
  using Value = uint64_t;
  using State = uint64_t;
  static constexpr bool kAssociates = true;
  static constexpr bool kOnlySkipsChecks = true;

  explicit WrappingAccumulator(const OperatorConfig& config)
      : range_(RangeOf(config.output)),
        element_(config.input),
        state_(config.output),
        wraps_(config.wrap) {}

  UPSWEEP_INLINE State Seed(Value init) const { return init; }
  UPSWEEP_INLINE Value Finish(State state) const { return state; }
  UPSWEEP_INLINE bool Fits(State state) const { return range_.Contains(state_.Exact(state)); }

 protected:
  IntegerRange range_;
  Signedness element_;
  Signedness state_;
  bool wraps_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_CONFIG_H_
