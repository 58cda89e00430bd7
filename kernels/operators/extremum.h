// Running minimum and maximum. Both take the maximum of keys, which for a minimum run the other
// way.

#ifndef UPSWEEP_KERNELS_OPERATORS_EXTREMUM_H_
#define UPSWEEP_KERNELS_OPERATORS_EXTREMUM_H_

#include <cstdint>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/operators/config.h"
#include "upsweep/kernels/order.h"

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
  using HotTypes = TypeList<float>;

  FloatExtremum(const OperatorConfig& config, Direction direction)
      : sign_(direction == Direction::kMax ? 1 : -1),
        of_nothing_(config.skip_nan ? kNan : -sign_ * kInfinity),
        skip_nan_(config.skip_nan) {}

  UPSWEEP_INLINE State Identity() const { return {-kInfinity, kNothing}; }

  UPSWEEP_INLINE State Seed(Value init) const {
    return Append(Identity(), Element<Value>{init, 0, kFromInit});
  }

  template <class V>
  UPSWEEP_INLINE bool Displaces(State state, const Element<V>& element) const {
    return (sign_ * element.value >= state.key) | (IsNan(element.value) & !skip_nan_);
  }

  template <class V>
  UPSWEEP_INLINE State Append(State state, const Element<V>& element) const {
    return Choose(Displaces(state, element), state, State{sign_ * element.value, element.index});
  }

  UPSWEEP_INLINE Value Finish(State state) const {
    return state.index == kNothing ? of_nothing_ : sign_ * state.key;
  }

 private:
  double sign_;
  double of_nothing_;
  bool skip_nan_;
};

class IntegerExtremum : public Extremum<uint64_t> {
 public:
  using Value = uint64_t;

  IntegerExtremum(const OperatorConfig& config, Direction direction)
      : range_(RangeOf(config.output)),
        element_(config.input),
        flip_(element_.sign_bit ^ (direction == Direction::kMax ? 0 : ~uint64_t{0})),
        of_nothing_(direction == Direction::kMax ? static_cast<uint64_t>(range_.lowest)
                                                 : range_.highest) {}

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

 private:
  IntegerRange range_;
  Signedness element_;
  uint64_t flip_;
  uint64_t of_nothing_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_OPERATORS_EXTREMUM_H_
