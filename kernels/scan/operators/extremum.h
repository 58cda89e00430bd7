// Running minimum and maximum. Both take the maximum of keys, which for a minimum run the other
// way.

#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_EXTREMUM_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_EXTREMUM_H_

#include <cstdint>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/operators/config.h"

namespace upsweep::kernels {

enum class Direction : uint8_t { kMin, kMax };

template <class Key>
class Extremum {
 public:
  struct State {
    Key key;
    int64_t index;
  };

  UPSWEEP_INLINE State Combine(State left, State right) const {
    return Choose((right.index != kNothing) & Beats(right.key, left.key), left, right);
  }

  UPSWEEP_INLINE int64_t Index(State state) const { return Max(state.index, kFromInit); }

 protected:
  static constexpr int64_t kFromInit = -1;
  static constexpr int64_t kNothing = -2;

  // The later key wins a tie, and a later NaN beats anything.
  static UPSWEEP_INLINE bool Beats(Key later, Key earlier) {
    return (later >= earlier) | IsNan(later);
  }

  static UPSWEEP_INLINE State Choose(bool take_right, State left, State right) {
#ifdef __CUDA_ARCH__
    return {take_right ? right.key : left.key, take_right ? right.index : left.index};
#else
    // On a CPU a predicted branch takes the comparison off the serial chain; a select would not.
    if (__builtin_expect_with_probability(take_right, false, 0.999)) return right;
    return left;
#endif
  }
};

class FloatExtremum : public Extremum<double> {
 public:
  using Value = double;

  FloatExtremum(const OperatorConfig& config, Direction direction)
      : sign_(direction == Direction::kMax ? 1 : -1),
        of_nothing_(config.skip_nan ? kNan : -sign_ * kInfinity),
        skip_nan_(config.skip_nan),
        needs_indices_(config.needs_indices) {}

  UPSWEEP_INLINE State Identity() const { return {-kInfinity, kNothing}; }

  UPSWEEP_INLINE State Seed(Value init) const {
    return Append(Identity(), Element<Value>{init, 0, kFromInit});
  }

  UPSWEEP_INLINE bool Displaces(State state, const Element<Value>& element) const {
    return (sign_ * element.value >= state.key) | (IsNan(element.value) & !skip_nan_);
  }

  UPSWEEP_INLINE State Append(State state, const Element<Value>& element) const {
    return Choose(Displaces(state, element), state, State{sign_ * element.value, element.index});
  }

  UPSWEEP_INLINE Value Finish(State state) const {
    return state.index == kNothing ? of_nothing_ : sign_ * state.key;
  }

  // Keeps no index.
  struct OfKeys {
    UPSWEEP_INLINE State Append(State state, const Element<Value>& element) const {
      return {sign * element.value >= state.key ? sign * element.value : state.key, 0};
    }
    UPSWEEP_INLINE Value Finish(State state) const { return sign * state.key; }

    double sign;
  };

  UPSWEEP_INLINE bool Suits(const Element<Value>& element) const { return !IsNan(element.value); }
  UPSWEEP_INLINE bool Suits(State /*state*/) const { return !needs_indices_; }
  UPSWEEP_INLINE OfKeys Shortcut() const { return {sign_}; }

 private:
  double sign_;
  double of_nothing_;
  bool skip_nan_;
  bool needs_indices_;
};

class IntegerExtremum : public Extremum<uint64_t> {
 public:
  using Value = uint64_t;

  IntegerExtremum(const OperatorConfig& config, Direction direction)
      : range_(RangeOf(config.output)),
        element_(config.input),
        flip_(element_.sign_bit ^ (direction == Direction::kMax ? 0 : ~uint64_t{0})),
        of_nothing_(direction == Direction::kMax ? static_cast<uint64_t>(range_.lowest)
                                                 : range_.highest),
        checks_start_(!config.wrap && config.has_start),
        needs_only_keys_(!config.needs_indices &&
                         (config.wrap || (range_.Contains(RangeOf(config.input).lowest) &&
                                          range_.Contains(RangeOf(config.input).highest)))) {}

  UPSWEEP_INLINE State Identity() const { return {0, kNothing}; }
  UPSWEEP_INLINE State Seed(Value init) const { return {init ^ flip_, kFromInit}; }

  UPSWEEP_INLINE bool Displaces(State state, const Element<Value>& element) const {
    return Beats(element.value ^ flip_, state.key);
  }

  UPSWEEP_INLINE State Append(State state, const Element<Value>& element) const {
    return Choose(Displaces(state, element), state, State{element.value ^ flip_, element.index});
  }

  UPSWEEP_INLINE Value Finish(State state) const {
    return state.index == kNothing ? of_nothing_ : state.key ^ flip_;
  }

  UPSWEEP_INLINE bool Fits(State state) const {
    return state.index == kNothing || range_.Contains(element_.Exact(state.key ^ flip_));
  }

  UPSWEEP_INLINE bool Overflows(State before, const Element<Value>& element) const {
    return !Fits(Append(before, element));
  }

  // Keeps no index, and checks nothing.
  struct OfKeys {
    UPSWEEP_INLINE State Append(State state, const Element<Value>& element) const {
      return {Max(state.key, element.value ^ flip), 0};
    }
    UPSWEEP_INLINE Value Finish(State state) const { return state.key ^ flip; }

    uint64_t flip;
  };

  UPSWEEP_INLINE bool Suits(const Element<Value>& /*element*/) const { return true; }
  UPSWEEP_INLINE bool Suits(State state) const {
    return needs_only_keys_ && (!checks_start_ || Fits(state));
  }
  UPSWEEP_INLINE OfKeys Shortcut() const { return {flip_}; }

 private:
  IntegerRange range_;
  Signedness element_;
  uint64_t flip_;
  uint64_t of_nothing_;
  bool checks_start_;
  bool needs_only_keys_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_EXTREMUM_H_
