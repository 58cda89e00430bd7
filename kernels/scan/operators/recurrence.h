#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_RECURRENCE_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_RECURRENCE_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/math/scaled.h"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/operators/config.h"

namespace upsweep::kernels {

// h[i] = a[i] * h[i-1] + b[i].
template <bool kSkipsNan>
class Recurrence {
 public:
  using Value = double;
  using HotTypes = std::conditional_t<kSkipsNan, TypeList<>, TypeList<float, BFloat16>>;
  static constexpr bool kTakesCoefficients = true;
  static constexpr bool kAlwaysAdvances = true;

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

  UPSWEEP_INLINE State Advance(const State& state, const Element<Value>& element) const {
    return Unscaled().Advance(state, {element.value, Coefficient(element)});
  }

  UPSWEEP_INLINE State Append(const State& state, const Element<Value>& element) const {
    State next = Advance(state, element);
    if (!Skips(element.value, Coefficient(element))) {
      Scaled factor = scaled_;
      if (has_coefficients_) factor = Scaled::Of(element.coefficient);
      next.a = state.a.Times(factor);
    }
    return next;
  }

  // As small as a State. A tile's exponent fits 32 bits, and that of a longer run is never used.
  struct Link {
    UPSWEEP_INLINE Scaled::Factors factors() const {
      return {BitCast<double>(uint64_t{scale} << 32), rest};
    }

    double b;
    double rest;
    double mantissa;
    int32_t exponent;
    // The high half of a power of two, or 0 if the run has not started.
    uint32_t scale;
  };

  UPSWEEP_INLINE Link LinkOf(const State& state) const {
    const auto [scale, rest] = state.a.ToFactors();
    return {state.b, rest, state.a.mantissa, static_cast<int32_t>(state.a.exponent),
            state.started != 0 ? static_cast<uint32_t>(BitCast<uint64_t>(scale) >> 32) : 0};
  }

  UPSWEEP_INLINE State Follow(const State& left, const Link& right) const {
    const uint64_t started = right.scale != 0 ? 1 : 0;
    const double either = left.started != 0 ? left.b : right.b;
    const double both = right.factors().MultiplyAdd(left.b, right.b);
    return {{left.a.mantissa * right.mantissa, left.a.exponent + right.exponent},
            (left.started & started) != 0 ? both : either,
            left.started | started};
  }

  static constexpr double State::* kLevel = &State::b;
  UPSWEEP_INLINE bool SuitsRelay(const State& prefix, const Link& link) const {
    return (prefix.started != 0) & (link.scale != 0);
  }
  UPSWEEP_INLINE State Relay(State prefix, const Link& link) const {
    prefix.b = link.factors().MultiplyAdd(prefix.b, link.b);
    return prefix;
  }

  UPSWEEP_INLINE State Combine(const State& left, const State& right) const {
    return Settle(Follow(left, LinkOf(right)));
  }

  UPSWEEP_INLINE Value Finish(const State& state) const { return state.b; }

  // For a scan without a tensor of them.
  UPSWEEP_INLINE double coefficient() const { return coefficient_; }

  struct Unscaled {
    using Value = Recurrence::Value;
    using State = Recurrence::State;

    UPSWEEP_INLINE State Advance(const State& state, const Element<Value>& element) const {
      const double b = element.value;
      const double next = state.started != 0 ? fma(element.coefficient, state.b, b) : b;
      const bool skip = Skips(b, element.coefficient);
      return {state.a, skip ? state.b : next, skip ? state.started : 1};
    }
    UPSWEEP_INLINE State Append(const State& state, const Element<Value>& element) const {
      State next = Advance(state, element);
      if (!Skips(element.value, element.coefficient)) next.a.mantissa *= element.coefficient;
      return next;
    }
    UPSWEEP_INLINE Value Finish(const State& state) const { return state.b; }
  };

  UPSWEEP_INLINE bool Suits(const Element<Value>& element) const {
    return Scaled::IsModerate(element.coefficient) | (kSkipsNan && IsNan(element.coefficient));
  }
  UPSWEEP_INLINE bool Suits(const State& /*state*/) const { return true; }
  UPSWEEP_INLINE Unscaled Shortcut() const { return {}; }
  UPSWEEP_INLINE State Settle(const State& state) const {
    return {Scaled::Of(state.a.mantissa, state.a.exponent), state.b, state.started};
  }

 private:
  UPSWEEP_INLINE double Coefficient(const Element<Value>& element) const {
    return has_coefficients_ ? element.coefficient : coefficient_;
  }

  static UPSWEEP_INLINE bool Skips(double value, double coefficient) {
    return kSkipsNan && (IsNan(value) | IsNan(coefficient));
  }

  double coefficient_;
  Scaled scaled_;
  bool has_coefficients_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_RECURRENCE_H_
