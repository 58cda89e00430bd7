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

  // Decides the outputs that the sum cannot give exactly. -inf counts as no element.
  struct Peak {
    double largest;
    uint32_t seen;

    UPSWEEP_INLINE Peak With(Peak other) const {
      return {Max(largest, other.largest), seen | other.seen | (seen & other.seen & kOne) << 1};
    }
  };

  struct State {
    ExpSum sum;
    Peak peak;
  };

  explicit LogSumExp(const OperatorConfig& config) : of_nan_(config.skip_nan ? 0 : kNanSeen) {}

  UPSWEEP_INLINE State Identity() const { return {ExpSum::Zero(), {-kInfinity, 0}}; }
  UPSWEEP_INLINE State Seed(Value init) const { return Lift(init, kNanSeen); }

  template <class V>
  UPSWEEP_INLINE State Append(const State& state, const Element<V>& element) const {
    return Combine(state, Lift(element.value, of_nan_));
  }

  UPSWEEP_INLINE State Combine(const State& left, const State& right) const {
    return {left.sum.Plus(right.sum), left.peak.With(right.peak)};
  }

  UPSWEEP_INLINE State Nest(const State& tiles, const State& groups, const State& leaves,
                            const State& leaf) const {
    // Peaks combine exactly, so all of this one but its last step is the same along a leaf.
    return {tiles.sum.Plus(groups.sum.Plus(leaves.sum.Plus(leaf.sum))),
            tiles.peak.With(groups.peak).With(leaves.peak).With(leaf.peak)};
  }

  UPSWEEP_INLINE Value Finish(const State& state) const {
    const double largest = state.peak.largest;
    const double of_many = Max(largest, Min(state.sum.Log(), ExpSum::kLimit));
    const bool many = ((state.peak.seen & kMany) != 0) & (largest > -ExpSum::kLimit);
    const double result = many ? of_many : largest;
    return (state.peak.seen & kNanSeen) != 0 ? kNan : result;
  }

 private:
  static constexpr uint32_t kOne = 1;
  static constexpr uint32_t kMany = 2;
  static constexpr uint32_t kNanSeen = 4;

  template <class V>
  static UPSWEEP_INLINE State Lift(V x, uint32_t of_nan) {
    constexpr V kLimit = ExpSum::kLimit;
    constexpr V kZero = -kInfinity;
    const bool counts = x > kZero;
    const ExpSum term = ExpSum::Exp(x > -kLimit ? Min(x, kLimit) : -kLimit);
    const uint32_t otherwise = IsNan(x) ? of_nan : 0;
    return {term.OrZero(counts), {counts ? x : kZero, counts ? kOne : otherwise}};
  }

  uint32_t of_nan_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_OPERATORS_LOGSUMEXP_H_
