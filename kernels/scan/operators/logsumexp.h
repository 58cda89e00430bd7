#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_LOGSUMEXP_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_LOGSUMEXP_H_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/math/exp_sum.h"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/operators/config.h"

namespace upsweep::kernels {

// Adds exponentials and takes one logarithm for each output. Nesting logaddexp instead would cost
// four logarithms, and would step down.
template <class ExpSum>
class LogSumExp {
 public:
  using Value = double;
  static constexpr bool kIsNarrow = std::is_same_v<ExpSum, NarrowExpSum>;
  using HotTypes = std::conditional_t<kIsNarrow, TypeList<float>, TypeList<>>;

  // Decides the outputs that the sum cannot give exactly.
  struct Peak {
    double largest;
    // How many elements there were, -inf not counted; NaN after a NaN.
    double count;

    UPSWEEP_INLINE Peak With(Peak other) const {
      return {Max(largest, other.largest), count + other.count};
    }
  };

  struct State {
    ExpSum sum;
    Peak peak;
  };

  explicit LogSumExp(const OperatorConfig& config) : count_of_nan_(config.skip_nan ? 0 : kNan) {}

  UPSWEEP_INLINE State Identity() const { return {ExpSum::Zero(), {-kInfinity, 0}}; }
  UPSWEEP_INLINE State Seed(Value init) const { return StateOf(init, kNan); }

  UPSWEEP_INLINE State Lift(const Element<Value>& element) const {
    return StateOf(element.value, count_of_nan_);
  }

  UPSWEEP_INLINE State Append(const State& state, const Element<Value>& element) const {
    return Combine(state, Lift(element));
  }

  UPSWEEP_INLINE State Combine(const State& left, const State& right) const {
    return {left.sum.Plus(right.sum), left.peak.With(right.peak)};
  }

  UPSWEEP_INLINE bool SuitsRelay(const State& prefix, const State& link) const {
    return prefix.sum.exponent == link.sum.exponent;
  }
  UPSWEEP_INLINE State Relay(const State& prefix, const State& link) const
    requires kIsNarrow
  {
    return {prefix.sum.PlusAlike(link.sum), prefix.peak.With(link.peak)};
  }

  UPSWEEP_INLINE State Nest(const State& tiles, const State& groups, const State& leaves,
                            const State& leaf) const {
    return {ExpSum::Nest(tiles.sum, groups.sum, leaves.sum, leaf.sum),
            tiles.peak.With(groups.peak).With(leaves.peak).With(leaf.peak)};
  }

  UPSWEEP_INLINE State Renest(const State& nested, const State& running,
                              const Element<Value>& element) const {
    return {nested.sum, running.peak.With(Lift(element).peak)};
  }

  UPSWEEP_INLINE Value Finish(const State& state) const {
    const auto [largest, count] = state.peak;
    const double log = Min(state.sum.Log(), ExpSum::kLimit);
    const bool by_log = (count > 1) & (largest > -ExpSum::kLimit) & (log > largest);
    const double otherwise = IsNan(count) ? count : largest;
    return by_log ? log : otherwise;
  }

  // For finite elements and sums that are far from the limits.
  struct OfSmall {
    UPSWEEP_INLINE State Append(const State& state, const Element<Value>& element) const {
      return {state.sum.PlusSmall(element.value), state.peak.With({element.value, 1})};
    }
    UPSWEEP_INLINE State Nest(const State& tiles, const State& groups, const State& leaves,
                              const State& leaf) const {
      return {ExpSum::NestSmall(tiles.sum, groups.sum, leaves.sum, leaf.sum)};
    }
    UPSWEEP_INLINE State Renest(const State& nested, const State& running,
                                const Element<Value>& element) const {
      return {nested.sum, running.peak.With({element.value, 1})};
    }
    UPSWEEP_INLINE Value Finish(const State& state) const {
      const double log = state.sum.SmallLog();
      const bool by_log = (state.peak.count > 1) & (log > state.peak.largest);
      return by_log ? log : state.peak.largest;
    }
  };

  UPSWEEP_INLINE bool Suits(const Element<Value>& element) const {
    return fabs(element.value) < ExpSum::kSmall;
  }
  UPSWEEP_INLINE bool Suits(const State& state) const {
    return state.sum.IsSmall() & !IsNan(state.peak.count);
  }
  UPSWEEP_INLINE bool SuitsNested(const State& state) const { return state.sum.IsSmall(); }
  UPSWEEP_INLINE OfSmall Shortcut() const { return {}; }

 private:
  static UPSWEEP_INLINE State StateOf(double x, double count_of_nan) {
    constexpr double kLimit = ExpSum::kLimit;
    constexpr double kZero = -kInfinity;
    const bool counts = x > kZero;
    const ExpSum term = ExpSum::Exp(Min(x > -kLimit ? x : -kLimit, kLimit));
    const double otherwise = IsNan(x) ? count_of_nan : 0.0;
    return {term.OrZero(counts), {counts ? x : kZero, counts ? 1.0 : otherwise}};
  }

  double count_of_nan_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_LOGSUMEXP_H_
