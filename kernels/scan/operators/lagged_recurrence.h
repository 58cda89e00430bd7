#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_LAGGED_RECURRENCE_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_LAGGED_RECURRENCE_H_

#include "upsweep/kernels/scan/operators/recurrence.h"

namespace upsweep::kernels {

// h[i] = a[i-1] * h[i-1] + b[i], which in reverse is a recurrence's gradient. A State maps the
// product a * h before a run to that after it. One that is to be finished has h in place of its
// factor.
class LaggedRecurrence : public Recurrence<false> {
 public:
  using Recurrence::Recurrence;
  static constexpr bool kMultiplies = true;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): no call goes through the base.
  UPSWEEP_INLINE State Advance(const State& state, const Element<Value>& element) const {
    return Unscaled().Advance(state, element);
  }
  UPSWEEP_INLINE State Append(const State& state, const Element<Value>& element) const {
    return {state.a.Times(Scaled::Of(element.coefficient)), Advance(state, element).b, 1};
  }
  UPSWEEP_INLINE Value Finish(const State& state) const { return state.a.mantissa; }

  struct Unscaled {
    using Value = Recurrence::Value;
    using State = Recurrence::State;

    UPSWEEP_INLINE State Advance(const State& state, const Element<Value>& element) const {
      const double h = state.started != 0 ? state.b + element.value : element.value;
      return {{h, 0}, element.coefficient * h, 1};
    }
    UPSWEEP_INLINE State Append(const State& state, const Element<Value>& element) const {
      return {
          {state.a.mantissa * element.coefficient, state.a.exponent}, Advance(state, element).b, 1};
    }
    UPSWEEP_INLINE Value Finish(const State& state) const { return state.a.mantissa; }
  };

  UPSWEEP_INLINE Unscaled Shortcut() const { return {}; }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_LAGGED_RECURRENCE_H_
