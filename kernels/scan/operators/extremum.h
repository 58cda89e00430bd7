// Running minimum and maximum. Both take the maximum of keys, which for a minimum run the other
// way.

#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_EXTREMUM_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_EXTREMUM_H_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/operators/config.h"

namespace upsweep::kernels {

enum class Direction : uint8_t { kMin, kMax };

template <class State>
UPSWEEP_INLINE State Choose(bool take_right, State left, State right) {
#ifdef __CUDA_ARCH__
  // A choice of whole structs compiles to slower code.
  if constexpr (std::is_class_v<State>) {
    return {take_right ? right.key : left.key, take_right ? right.index : left.index};
  } else {
    return take_right ? right : left;
  }
#else
  // On a CPU a predicted branch takes the comparison off the serial chain; a select would not.
  if (__builtin_expect_with_probability(take_right, false, 0.999)) return right;
  return left;
#endif
}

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
};

class FloatExtremum : public Extremum<double> {
 public:
  using Value = double;

  FloatExtremum(const OperatorConfig& config, Direction direction)
      : sign_(direction == Direction::kMax ? 1 : -1),
        of_nothing_(config.skip_nan ? kNan : -sign_ * kInfinity),
        skip_nan_(config.skip_nan) {}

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

 private:
  double sign_;
  double of_nothing_;
  bool skip_nan_;
};

// For scans that need no index, and so have half the State. Where NaN is skipped, it stands for no
// elements.
template <bool kSkipsNan>
class PlainFloatExtremum {
 public:
  using Value = double;
  using State = double;
  using HotTypes = std::conditional_t<kSkipsNan, TypeList<>, TypeList<float, BFloat16, Float16>>;

  explicit PlainFloatExtremum(Direction direction) : sign_(direction == Direction::kMax ? 1 : -1) {}

  UPSWEEP_INLINE State Identity() const { return kSkipsNan ? kNan : -kInfinity; }
  UPSWEEP_INLINE State Seed(Value init) const { return sign_ * init; }

  UPSWEEP_INLINE bool Displaces(State key, const Element<Value>& element) const {
    return Beats(sign_ * element.value, key);
  }

  UPSWEEP_INLINE State Append(State key, const Element<Value>& element) const {
    return Combine(key, sign_ * element.value);
  }

  UPSWEEP_INLINE State Combine(State left, State right) const {
    return Choose(Beats(right, left), left, right);
  }

  UPSWEEP_INLINE Value Finish(State key) const { return sign_ * key; }

 private:
  static UPSWEEP_INLINE bool Beats(double later, double earlier) {
    return (later >= earlier) | IsNan(kSkipsNan ? earlier : later);
  }

  double sign_;
};

class IntegerExtremum : public Extremum<uint64_t> {
 public:
  using Value = uint64_t;
  static constexpr bool kSuitsAnyElement = true;
  static constexpr bool kStaysSuited = true;

  IntegerExtremum(const OperatorConfig& config, Direction direction)
      : checks_start_(!config.wrap && config.has_start) {
    const IntegerRange input = RangeOf(config.input);
    const IntegerRange output = RangeOf(config.output);
    const uint64_t sign_bit = Signedness(config.input).sign_bit;
    const bool is_max = direction == Direction::kMax;
    flip_ = is_max ? sign_bit : ~sign_bit;
    of_nothing_ = is_max ? static_cast<uint64_t>(output.lowest) : output.highest;
    const uint64_t lowest = sign_bit != 0 ? static_cast<uint64_t>(output.lowest) : 0;
    const uint64_t highest = Min(output.highest, ~sign_bit);
    least_fitting_ = (is_max ? lowest : highest) ^ flip_;
    fitting_span_ = highest - lowest;
    const IntegerRange word = RangeOf(config.input == DType::kU32 ? DType::kU32 : DType::kI32);
    least_word_ = (is_max ? static_cast<uint64_t>(word.lowest) : word.highest) ^ flip_;
    needs_only_words_ =
        config.only_values && SizeOf(config.input) <= 4 &&
        (config.wrap || (output.Contains(input.lowest) && output.Contains(input.highest)));
  }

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
    return state.index == kNothing || state.key - least_fitting_ <= fitting_span_;
  }

  UPSWEEP_INLINE bool Overflows(State before, const Element<Value>& element) const {
    return Append(before, element).key - least_fitting_ > fitting_span_;
  }

  // Compares 32 bits, keeps no index, and checks nothing.
  struct OfWords {
    UPSWEEP_INLINE State Append(State state, const Element<Value>& element) const {
      const uint32_t earlier =
          state.index == kNothing ? 0 : static_cast<uint32_t>(state.key - least);
      // The low word of `least` is 0 or 2^31, so this subtracts it.
      const auto later = static_cast<uint32_t>(element.value ^ (flip ^ least));
      return {least + Max(earlier, later), 0};
    }
    UPSWEEP_INLINE Value Finish(State state) const { return state.key ^ flip; }

    uint64_t flip;
    uint64_t least;
  };

  UPSWEEP_INLINE bool Suits(State state) const {
    const bool is_word = (state.index == kNothing) | ((state.key - least_word_) >> 32 == 0);
    return needs_only_words_ & is_word & (!checks_start_ | Fits(state));
  }
  UPSWEEP_INLINE OfWords Shortcut() const { return {flip_, least_word_}; }

 private:
  uint64_t flip_;
  uint64_t of_nothing_;
  // The keys that the output can hold start here.
  uint64_t least_fitting_;
  uint64_t fitting_span_;
  // And here, the 2^32 keys among which are all those of an input of up to four bytes.
  uint64_t least_word_;
  bool checks_start_;
  bool needs_only_words_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_EXTREMUM_H_
