#ifndef UPSWEEP_KERNELS_OPERATORS_RECURRENCE_H_
#define UPSWEEP_KERNELS_OPERATORS_RECURRENCE_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/math/scaled.h"
#include "upsweep/kernels/operators/config.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels {

// h[i] = a[i] * h[i-1] + b[i].
template <bool kSkipsNan>
class Recurrence {
 public:
  using Value = double;
  using HotTypes = std::conditional_t<kSkipsNan, TypeList<>, TypeList<float>>;
  static constexpr bool kTakesCoefficients = true;

  // The map h -> a * h + b. No pair is an exact identity, as 0 * inf is NaN, hence the flag.
  struct State {
    Scaled a;
    double b;
    uint64_t started;  // as wide as the rest, as padding would take registers on a GPU
  };

  explicit Recurrence(const OperatorConfig& config)
      : coefficient_(config.coefficient),
        scaled_(Scaled::Of(coefficient_)),
        has_coefficients_(config.has_coefficients) {}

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
    if (!Skips(element)) {
      Scaled factor = scaled_;
      if (has_coefficients_) factor = Scaled::Factor(element.coefficient);
      next.a = state.a.Times(factor);
    }
    return next;
  }

  struct Link {
    Scaled::Factors a;
    double b;
    uint64_t started;
  };

  UPSWEEP_INLINE Link LinkOf(const State& state) const {
    return {state.a.ToFactors(), state.b, state.started};
  }

  // What starts a line is never applied to anything, so its `a` does not matter.
  UPSWEEP_INLINE State Follow(const State& left, const Link& right) const {
    const double either = left.started != 0 ? left.b : right.b;
    const double both = right.a.MultiplyAdd(left.b, right.b);
    return {Scaled::One(), (left.started & right.started) != 0 ? both : either,
            left.started | right.started};
  }

  UPSWEEP_INLINE State Combine(const State& left, const State& right) const {
    State state = Follow(left, LinkOf(right));
    state.a = left.a.Times(right.a);
    return state;
  }

  UPSWEEP_INLINE Value Finish(const State& state) const { return state.b; }

 private:
  template <class V>
  UPSWEEP_INLINE double Coefficient(const Element<V>& element) const {
    return has_coefficients_ ? element.coefficient : coefficient_;
  }

  template <class V>
  UPSWEEP_INLINE bool Skips(const Element<V>& element) const {
    return kSkipsNan && (IsNan(element.value) | IsNan(Coefficient(element)));
  }

  double coefficient_;
  Scaled scaled_;
  bool has_coefficients_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_OPERATORS_RECURRENCE_H_
