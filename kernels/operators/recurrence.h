#ifndef UPSWEEP_KERNELS_OPERATORS_RECURRENCE_H_
#define UPSWEEP_KERNELS_OPERATORS_RECURRENCE_H_

#include <cmath>
#include <cstdint>

#include "upsweep/kernels/math/scaled.h"
#include "upsweep/kernels/operators/config.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels {

// h[i] = a[i] * h[i-1] + b[i].
class Recurrence {
 public:
  using Value = double;
  using HotTypes = TypeList<float>;
  static constexpr bool kTakesCoefficients = true;

  // The map h -> a * h + b. No pair is an exact identity, as 0 * inf is NaN, hence the flag.
  struct State {
    Scaled a;
    double b;
    uint64_t started;  // as wide as the rest, as padding would take registers on a GPU
  };

  explicit Recurrence(const OperatorConfig& config)
      : coefficient_(config.coefficient),
        has_coefficients_(config.has_coefficients),
        skip_nan_(config.skip_nan) {}

  UPSWEEP_INLINE State Identity() const { return {Scaled::One(), 0.0, 0}; }
  UPSWEEP_INLINE State Seed(Value init) const { return {Scaled::One(), init, 1}; }

  template <class V>
  UPSWEEP_INLINE State Advance(const State& state, const Element<V>& element) const {
    const double b = element.value;
    const double next = state.started != 0 ? fma(Coefficient(element), state.b, b) : b;
    const bool skip = Skips(element);
    return {state.a, skip ? state.b : next, skip ? state.started : 1};
  }

  template <class V>
  UPSWEEP_INLINE State Append(const State& state, const Element<V>& element) const {
    State next = Advance(state, element);
    next.a = state.a.Times(Skips(element) ? 1.0 : Coefficient(element));
    return next;
  }

  UPSWEEP_INLINE State Combine(const State& left, const State& right) const {
    const double both = left.started != 0 ? right.a.MultiplyAdd(left.b, right.b) : right.b;
    return {left.a.Times(right.a), right.started != 0 ? both : left.b,
            left.started | right.started};
  }

  UPSWEEP_INLINE Value Finish(const State& state) const { return state.b; }

 private:
  template <class V>
  UPSWEEP_INLINE double Coefficient(const Element<V>& element) const {
    return has_coefficients_ ? element.coefficient : coefficient_;
  }

  template <class V>
  UPSWEEP_INLINE bool Skips(const Element<V>& element) const {
    return skip_nan_ & (IsNan(element.value) | IsNan(Coefficient(element)));
  }

  double coefficient_;
  bool has_coefficients_;
  bool skip_nan_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_OPERATORS_RECURRENCE_H_
