#ifndef UPSWEEP_KERNELS_OPERATORS_LOGSUMEXP_H_
#define UPSWEEP_KERNELS_OPERATORS_LOGSUMEXP_H_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/math/exp_sum.h"
#include "upsweep/kernels/operators/config.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels {

// Adds exponentials and takes one logarithm for each output. Nesting logaddexp instead would cost
// four logarithms, and would step down.
template <class ExpSum>
class LogSumExp {
 public:
  using Value = double;
  using HotTypes =
      std::conditional_t<std::is_same_v<ExpSum, NarrowExpSum>, TypeList<float>, TypeList<>>;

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

  template <class V>
  UPSWEEP_INLINE State Lift(const Element<V>& element) const {
    return StateOf(element.value, count_of_nan_);
  }

  template <class V>
  UPSWEEP_INLINE State Append(const State& state, const Element<V>& element) const {
    return Combine(state, Lift(element));
  }

  UPSWEEP_INLINE State Combine(const State& left, const State& right) const {
    return {left.sum.Plus(right.sum), left.peak.With(right.peak)};
  }

  // In a serial chain, a branch costs more than the work that it skips.
  UPSWEEP_INLINE State LinkOf(const State& state) const { return state; }
  UPSWEEP_INLINE State Follow(const State& left, const State& right) const {
    return {left.sum.PlusWithoutBranch(right.sum), left.peak.With(right.peak)};
  }

  UPSWEEP_INLINE State Nest(const State& tiles, const State& groups, const State& leaves,
                            const State& leaf) const {
    // Peaks combine exactly, so all of this one but its last step is the same along a leaf.
    return {ExpSum::Nest(tiles.sum, groups.sum, leaves.sum, leaf.sum),
            tiles.peak.With(groups.peak).With(leaves.peak).With(leaf.peak)};
  }

  UPSWEEP_INLINE Value Finish(const State& state) const {
    const auto [largest, count] = state.peak;
    const double log = Min(state.sum.Log(), ExpSum::kLimit);
    const bool by_log = (count > 1) & (largest > -ExpSum::kLimit) & (log > largest);
    const double otherwise = IsNan(count) ? count : largest;
    return by_log ? log : otherwise;
  }

 private:
  template <class V>
  static UPSWEEP_INLINE State StateOf(V x, double count_of_nan) {
    constexpr V kLimit = ExpSum::kLimit;
    constexpr V kZero = -kInfinity;
    const bool counts = x > kZero;
    const ExpSum term = ExpSum::Exp(Min(x > -kLimit ? x : -kLimit, kLimit));
    const double otherwise = IsNan(x) ? count_of_nan : 0.0;
    return {term.OrZero(counts), {counts ? x : kZero, counts ? 1.0 : otherwise}};
  }

  double count_of_nan_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_OPERATORS_LOGSUMEXP_H_
