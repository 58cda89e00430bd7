// The order in which every back end folds a line, and what it asks of an operator.
//
// A line is cut, counting in scan order, into leaves, groups and tiles. Each level is a left fold
// of the level below. These sizes decide the bits of every result: they can never change.

#ifndef UPSWEEP_KERNELS_ORDER_H_
#define UPSWEEP_KERNELS_ORDER_H_

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/portable.h"

namespace upsweep::kernels {

// Builds with the same one give the same bits. docs/numerics.md says what each changed.
inline constexpr int kNumericsVersion = 2;

inline constexpr int kLeafSize = 32;
inline constexpr int kLeavesPerGroup = 32;
inline constexpr int kGroupsPerTile = 8;
inline constexpr int kGroupSize = kLeafSize * kLeavesPerGroup;
inline constexpr int kTileSize = kGroupSize * kGroupsPerTile;

// An element of a line. V is the operator's Value.
template <class V>
struct Element {
  V value;
  // Set for operators with kTakesCoefficients, when the scan has a tensor of them.
  V coefficient;
  // Set for operators with an Index().
  int64_t index;
};

// An operator is a trivially copyable object whose members are callable on the host and, to run on
// a GPU, on the device:
//
//   Value                  double, or uint64_t for the sign-extended bits of integers
//   State                  what a run of elements folds to
//   Identity()             the State of no elements; combining with it must change no result
//   Seed(value)            the State that `init` stands for
//   Append(state, element) `state` followed by one element
//   Combine(left, right)   `left` followed by `right`; it need not commute
//   Finish(state)          the output
template <class Op>
concept ScanOperator =
    std::is_trivially_copyable_v<Op> && std::is_trivially_copyable_v<typename Op::State> &&
    requires(const Op op, typename Op::State state, typename Op::Value value,
             Element<typename Op::Value> element) {
      { op.Identity() } -> std::same_as<typename Op::State>;
      { op.Seed(value) } -> std::same_as<typename Op::State>;
      { op.Append(state, element) } -> std::same_as<typename Op::State>;
      { op.Combine(state, state) } -> std::same_as<typename Op::State>;
      { op.Finish(state) } -> std::same_as<typename Op::Value>;
    };

// The rest of the interface is optional.

// Forms every output as tiles + (groups + (leaves + leaf)). Each level's next value is then exactly
// its last output, so outputs cannot step down between leaves. Other operators start a leaf from
// (tiles + groups) + leaves and append to that.
template <class Op>
concept Nests = requires(const Op op, typename Op::State s) { op.Nest(s, s, s, s); };

// A cheaper Append for a State that is only ever finished, never combined.
template <class Op>
concept Advances = requires(const Op op, typename Op::State s, Element<typename Op::Value> e) {
  op.Advance(s, e);
};

// For an operator that nests: Append(state, element) is Combine(state, Lift(element)), and Lift and
// Finish are the costly parts. The CPU then does those for many elements at once.
template <class Op>
concept Lifts = requires(const Op op, Element<typename Op::Value> e) { op.Lift(e); };

// For an operator that nests, but only needs to for part of its State: Renest(nested, running,
// element) is `nested`, with the rest made in one step from the last result and the element. A
// shortcut needs its own, and SuitsNested(state) then stands for Suits(state) on the four levels.
template <class Op>
concept Renests = requires { &Op::Renest; };

// A State is one of its elements, and Displaces(state, element) says whether Append picks the new
// one. No order changes such a result, so the running one can stand in for the leaf's aggregate.
template <class Op>
concept Selects = requires(const Op op, typename Op::State s, Element<typename Op::Value> e) {
  op.Displaces(s, e);
};

// No grouping of its steps changes a result.
template <class Op>
concept Associates = Selects<Op> || Op::kAssociates;

// Follow(left, LinkOf(right)) is a quicker Combine(left, right) for the GPU's serial chains. If the
// operator has Settle(state), that is applied every 32 steps, and before any other use of a result.
template <class Op>
concept Links = requires(const Op op, typename Op::State s) { op.Follow(s, op.LinkOf(s)); };

// Relay(prefix, link) is a still quicker Follow for a State that starts a line, and so is only ever
// on the left. It may take a run of links if SuitsRelay holds for each with the first prefix.
template <class Op>
concept Relays = requires { &Op::Relay; };

// Its Relay changes only the member kLevel, whose earlier values mostly fade within a few tiles.
template <class Op>
concept Forgets = requires { Op::kLevel; };

// Fits(state) says whether a State can be output; Overflows(before, element) whether the exact
// result of a step from an exact State cannot.
template <class Op>
concept Checks = requires(const Op op, typename Op::State s, Element<typename Op::Value> e) {
  op.Fits(s);
  op.Overflows(s, e);
};

// Shortcut() is a quicker operator with the same State, for the GPU. It must give the same results
// for up to 8 elements, whenever Suits(element) holds for each, and Suits(state) for the states
// that the first of them meets. It needs only the members that Carry::Step and Finish call for, and
// beside Advance or Index also the types Value and State.
// If the operator has Settle(state), that is then applied to the State, unless Advance made it.
template <class Op>
concept HasShortcut = requires(const Op op) { op.Shortcut(); };

// Its shortcut differs only by not checking, so a fold can always take it.
template <class Op>
concept OnlySkipsChecks = Op::kOnlySkipsChecks;

// It then needs no Suits(element).
template <class Op>
concept SuitsAnyElement = Op::kSuitsAnyElement || OnlySkipsChecks<Op>;

// For an operator that selects: a State that suits still does after any of the shortcut's steps.
template <class Op>
concept StaysSuited = Op::kStaysSuited;

// Its shortcut's Advance suits every element.
template <class Op>
concept AlwaysAdvances = Op::kAlwaysAdvances;

// The State to output in place of the identity.
template <class Op>
concept HasEmpty = requires(const Op op) { op.Empty(); };

template <class Op>
concept Indexes = requires(const Op op, typename Op::State s) { op.Index(s); };

template <class Op>
concept TakesCoefficients = Op::kTakesCoefficients;

// Where a line's scan stands. With the position, it is all that the rest of the line depends on.
template <class Op>
struct Carry {
  using State = typename Op::State;

  State tiles;    // `init` and the line's finished tiles
  State groups;   // the open tile's finished groups
  State leaves;   // the open group's finished leaves
  State leaf;     // the open leaf's elements
  State running;  // the last inclusive result
  // `running` does not fit the output type, and has not been output yet.
  bool overflowed;

  // At the start of a tile.
  static UPSWEEP_INLINE Carry After(const Op& op, const State& tiles) {
    const State identity = op.Identity();
    return {tiles, identity, identity, identity, tiles, false};
  }

  // Call before a leaf's first element.
  UPSWEEP_INLINE void OpenLeaf(const Op& op) {
    if constexpr (!Nests<Op>) running = op.Combine(op.Combine(tiles, groups), leaves);
    if constexpr (Renests<Op>) running = op.Nest(tiles, groups, leaves, leaf);
  }

  // Takes in one element, and returns whether its result overflows. `op` may be Op's shortcut.
  // Without kFolds, `leaf` is kept only if the result is made from it.
  template <bool kFolds = true, class Stepper>
  UPSWEEP_INLINE bool Step(const Stepper& op, const Element<typename Op::Value>& element) {
    bool overflows = false;
    if constexpr (Checks<Stepper>) overflows = op.Overflows(running, element);
    if constexpr (kFolds || Selects<Op> || Nests<Op>)
      leaf = op.Append(Selects<Op> ? running : leaf, element);
    if constexpr (Selects<Op>) {
      running = leaf;
    } else if constexpr (Renests<Op>) {
      running = op.Renest(op.Nest(tiles, groups, leaves, leaf), running, element);
    } else if constexpr (Nests<Op>) {
      running = op.Nest(tiles, groups, leaves, leaf);
    } else if constexpr (Advances<Stepper>) {
      running = op.Advance(running, element);
    } else {
      running = op.Append(running, element);
    }
    return overflows;
  }

  // The same for an element that has been lifted.
  UPSWEEP_INLINE void StepLifted(const Op& op, const State& element) {
    leaf = op.Combine(leaf, element);
    running = op.Nest(tiles, groups, leaves, leaf);
  }

  // Call after a leaf's last element, with the number of elements that the line has had.
  UPSWEEP_INLINE void CloseLeaf(const Op& op, int64_t position) {
    leaves = op.Combine(leaves, leaf);
    leaf = op.Identity();
    if (position % kGroupSize != 0) return;
    groups = op.Combine(groups, leaves);
    leaves = op.Identity();
    if (position % kTileSize != 0) return;
    tiles = op.Combine(tiles, groups);
    groups = op.Identity();
  }
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_ORDER_H_
