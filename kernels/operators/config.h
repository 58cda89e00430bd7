// What the built-in operators are made from.

#ifndef UPSWEEP_KERNELS_OPERATORS_CONFIG_H_
#define UPSWEEP_KERNELS_OPERATORS_CONFIG_H_

#include <cstdint>

#include "upsweep/kernels/dtype.h"
#include "upsweep/kernels/portable.h"

namespace upsweep::kernels {

struct OperatorConfig {
  DType input;
  DType output;
  bool skip_nan;
  bool has_coefficients;
  double coefficient;
  double alpha;
};

// The types, besides its Value, for which an operator gets GPU kernels of their own. They serve
// scans whose input and output both have that type; the others convert on load and store.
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

// What integer sums and products share. They accumulate with wrapping, which is associative, and
// check each step from the previous result: partial aggregates may overflow when no result does.
class WrappingAccumulator {
 public:
  using Value = uint64_t;
  using State = uint64_t;

  explicit WrappingAccumulator(const OperatorConfig& config)
      : range_(RangeOf(config.output)), element_(config.input), state_(config.output) {}

  UPSWEEP_INLINE State Seed(Value init) const { return init; }
  UPSWEEP_INLINE Value Finish(State state) const { return state; }
  UPSWEEP_INLINE bool Fits(State state) const { return range_.Contains(state_.Exact(state)); }

 protected:
  IntegerRange range_;
  Signedness element_;
  Signedness state_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_OPERATORS_CONFIG_H_
