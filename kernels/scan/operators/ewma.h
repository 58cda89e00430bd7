#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_EWMA_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_EWMA_H_

#include <cmath>
#include <type_traits>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/operators/config.h"

namespace upsweep::kernels {

// y[i] = (1 - alpha) * y[i-1] + alpha * x[i], from y[0] = x[0]. A value that is not finite is a
// gap: the mean stays, and unless gaps are skipped, its weight against the next value decays.
template <bool kSkipsGaps>
class Ewma {
 public:
  using Value = double;
  static constexpr bool kSuitsAnyElement = kSkipsGaps;
  using HotTypes = std::conditional_t<kSkipsGaps, TypeList<>, TypeList<BFloat16, Float16>>;

  struct State {
    double mean;    // had the line started with this run; NaN if the run is all gaps
    double first;   // the run's first value
    double weight;  // of `first` in `mean`
    // The decay over the gaps before the first value, and over those after the last.
    double before;
    double after;
  };

  explicit Ewma(const OperatorConfig& config) : alpha_(config.alpha), decay_(1 - alpha_) {}

  UPSWEEP_INLINE State Identity() const { return {kNan, kNan, 1, 1, 1}; }

  UPSWEEP_INLINE State Seed(Value x) const {
    return IsGap(x) ? State{kNan, kNan, 1, 1, kSkipsGaps ? 1 : decay_} : State{x, x, 1, 1, 1};
  }

  UPSWEEP_INLINE State Append(const State& state, const Element<Value>& element) const {
    return Combine(state, Seed(element.value));
  }

  UPSWEEP_INLINE State Combine(const State& left, const State& right) const {
    if (IsNan(right.mean)) {
      return {left.mean, left.first, left.weight, left.before, left.after * right.after};
    }
    const double gaps = left.after * right.before;
    if (IsNan(left.mean)) return {right.mean, right.first, right.weight, gaps, right.after};
    double kept = decay_;
    if (gaps != 1) kept = gaps * decay_ / (gaps * decay_ + alpha_);
    return Join(kept * right.weight, left, right);
  }

  UPSWEEP_INLINE State LinkOf(const State& state) const { return state; }
  UPSWEEP_INLINE State Follow(const State& left, const State& right) const {
    const bool lacks_a_mean = IsNan(left.mean) || IsNan(right.mean);
    if (lacks_a_mean | (left.after * right.before != 1)) [[unlikely]] {
      return Combine(left, right);
    }
    return Join(decay_ * right.weight, left, right);
  }

  static constexpr double State::* kLevel = &State::mean;
  UPSWEEP_INLINE bool SuitsRelay(const State& prefix, const State& link) const {
    return !IsNan(prefix.mean) && !IsNan(link.mean) && Suits(prefix) && Suits(link) &&
           link.before == 1;
  }
  UPSWEEP_INLINE State Relay(State prefix, const State& link) const {
    prefix.mean = Blend(decay_ * link.weight, prefix.mean, link.first, link.mean);
    return prefix;
  }

  UPSWEEP_INLINE Value Finish(const State& state) const { return state.mean; }

  struct WithoutDecayingGaps {
    UPSWEEP_INLINE State Append(const State& state, const Element<Value>& element) const {
      const double x = element.value;
      const bool starts = IsNan(state.mean);
      const double mean = starts ? x : Blend(decay, state.mean, x, x);
#ifdef __CUDA_ARCH__
      // So only the first of a batch's steps has to ask.
      if constexpr (!kSkipsGaps) __builtin_assume(!IsNan(mean));
#endif
      const bool skip = kSkipsGaps && IsGap(x);
      const double first = starts ? x : state.first;
      const double weight = starts ? 1 : state.weight * decay;
      return {skip ? state.mean : mean, skip ? state.first : first, skip ? state.weight : weight,
              starts ? 1 : state.before, 1};
    }
    UPSWEEP_INLINE Value Finish(const State& state) const { return state.mean; }

    double decay;
  };

  UPSWEEP_INLINE bool Suits(const Element<Value>& element) const {
    return fabs(element.value) < kInfinity;
  }
  UPSWEEP_INLINE bool Suits(const State& state) const { return state.after == 1; }
  UPSWEEP_INLINE WithoutDecayingGaps Shortcut() const { return {decay_}; }

 private:
  static UPSWEEP_INLINE bool IsGap(double x) { return ExponentField(x) == 2047; }

  // `kept` is the weight of the left mean in the result.
  static UPSWEEP_INLINE State Join(double kept, const State& left, const State& right) {
    return {Blend(kept, left.mean, right.first, right.mean), left.first, left.weight * kept,
            left.before, right.after};
  }

  // As a difference, a constant line stays exact; in halves, the difference cannot overflow.
  static UPSWEEP_INLINE double Blend(double kept, double earlier, double first, double mean) {
    return fma(2 * kept, 0.5 * earlier - 0.5 * first, mean);
  }

  double alpha_;
  double decay_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_EWMA_H_
