// The two passes that a thread makes over staged elements: one for its leaf's aggregate and, once
// the prefix is known, one that replaces the elements with results.
//
// They take any of the stages.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_PASSES_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_PASSES_CUH_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/cuda/chain.cuh"
#include "upsweep/kernels/scan/cuda/products.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// Counts an element's index along a walk.
struct IndexCounter {
  int64_t next;
  int direction;

  __device__ __forceinline__ int64_t Take() {
    next += direction;
    return next - direction;
  }
};

// For a choice between two ways to the same results, of which a warp should take only one.
__device__ __forceinline__ bool InAllActive(bool condition) {
  return __all_sync(__activemask(), condition);
}

// Whether the coefficients are a tensor.
template <class Stage>
__device__ __forceinline__ bool HasTensor(const Stage& stage) {
  return stage.plan().coefficients.data != nullptr;
}

// Consecutive staged elements, as values.
template <class Op>
struct Batch {
  using Value = typename Op::Value;

  template <class Stage>
  __device__ __forceinline__ Batch(const Op& op, const Stage& stage, const Stretch& cells,
                                   bool has_tensor) {
    stage.ReadValues(cells, values);
    if constexpr (TakesCoefficients<Op>) {
      if constexpr (requires { op.coefficient(); }) {
        if (!has_tensor) {
          UPSWEEP_UNROLL
          for (Value& coefficient : coefficients) coefficient = op.coefficient();
          return;
        }
      }
      stage.ReadCoefficients(cells, coefficients);
    }
  }

  __device__ __forceinline__ Element<Value> At(int i, int64_t index) const {
    return {values[i], coefficients[i], index};
  }

  template <class... State>
  __device__ __forceinline__ bool SuitsShortcut(const Op& op, bool suits,
                                                const State&... states) const {
    constexpr bool kAsksStates = sizeof...(State) > 0;
    constexpr bool kAsksElements = !SuitsAnyElement<Op>;
    if constexpr (HasShortcut<Op> && (kAsksStates || kAsksElements)) {
      suits = (suits & ... & op.Suits(states));
      if constexpr (kAsksElements) {
        UPSWEEP_UNROLL
        for (int i = 0; i < kBatchSize; ++i) suits &= op.Suits(At(i, 0));
      }
      return InAllActive(suits);
    } else {
      return true;
    }
  }

  Value values[kBatchSize];
  Value coefficients[kBatchSize] = {};
};

template <class Op>
__device__ __forceinline__ decltype(auto) ShortcutOf(const Op& op) {
  if constexpr (HasShortcut<Op>) {
    return op.Shortcut();
  } else {
    return (op);
  }
}

// Most batches are whole and suit the shortcut, and the tests for the others would be much of a
// cheap operator's work. So each pass starts with a loop for those alone, on a stage whose types
// are constants, if WithFixedTypes gives one.
template <class Op, class Stage>
inline constexpr bool kHurries =
    Stage::kCanFixTypes && (HasShortcut<Op> || sizeof(typename Op::State) <= 8);

// Calls visit(fixed, has_tensor), where the second too is a constant.
template <class Op, class Stage, class Visit>
__device__ __forceinline__ void Hurry(const Stage& stage, const Visit& visit) {
  stage.WithFixedTypes([&](const auto& fixed) __attribute__((always_inline)) {
    if (TakesCoefficients<Op> && (Multiplies<Op> || HasTensor(stage))) {
      visit(fixed, true);
    } else {
      visit(fixed, false);
    }
  });
}

// Where a State stays suited, that loop asks about it only before it starts.
template <class Op>
__device__ __forceinline__ bool MayHurry(const Op& op, const typename Op::State& state,
                                         bool suits = true) {
  if constexpr (StaysSuited<Op>) return InAllActive(suits & op.Suits(state));
  return true;
}

// Whole leaves of the cheapest are quickest as straight code.
template <class Op, class Stage>
inline constexpr int kUnrolledBatches = Stage::kHasFixedTypes && !HasShortcut<Op> ? 4 : 1;

// Appends elements [begin, end) to `state`.
template <class Op, class Stage>
__device__ __forceinline__ typename Op::State Fold(const Op& op, const Stage& stage,
                                                   typename Op::State state, int begin, int end,
                                                   IndexCounter index) {
  if (begin >= end) return state;
  const bool aligned = !Stage::kAlignsBatches || InAllActive(begin % kBatchSize == 0);
  const auto hurry = [&](const Batch<Op>& batch, bool state_suits) __attribute__((always_inline)) {
    if (!(state_suits || OnlySkipsChecks<Op> ? batch.SuitsShortcut(op, true)
                                             : batch.SuitsShortcut(op, true, state)))
      return false;
    UPSWEEP_UNROLL
    for (int i = 0; i < kBatchSize; ++i)
      state = ShortcutOf(op).Append(state, batch.At(i, index.Take()));
    state = Settled(op, state);
    return true;
  };
  int at = begin;
  if constexpr (kHurries<Op, Stage>) {
    constexpr int kStep = kUnrolledBatches<Op, Stage> * kBatchSize;
    if (aligned && MayHurry(op, state)) {
      Hurry<Op>(stage, [&](const auto& fixed, bool has_tensor) __attribute__((always_inline)) {
        UPSWEEP_NO_UNROLL
        while (at + kStep <= end) {
          UPSWEEP_UNROLL
          for (int i = 0; i < kStep; i += kBatchSize, at += kBatchSize) {
            if (!hurry(Batch<Op>(op, fixed, {at, kBatchSize, true}, has_tensor), StaysSuited<Op>))
              return;
          }
        }
      });
    }
  }
  UPSWEEP_NO_UNROLL
  for (; at < end; at += kBatchSize) {
    const int count = Min(end - at, kBatchSize);
    const Batch<Op> batch(op, stage, {at, count, aligned}, HasTensor(stage));
    if (count == kBatchSize && hurry(batch, false)) continue;
    UPSWEEP_UNROLL
    for (int i = 0; i < kBatchSize; ++i) {
      const typename Op::State before = state;
      if (Selects<Op> || i < count) state = op.Append(state, batch.At(i, index.Take()));
      // A choice costs less than a branch.
      if (Selects<Op> && i >= count) state = before;
    }
  }
  return state;
}

// For a walk in which no line starts.
struct OneLine {};

// For one in which others do: at its element i, if bit i of `bits` is set.
template <class Op>
struct Starts {
  uint32_t bits;
  const typename Op::State& seed;
  int64_t index;
};

// Replaces elements [begin, end), at most 64, with their results, and returns a bit for each one
// that overflows. `carry.leaf` is kept only with kFolds, or if the operator nests or selects.
template <bool kFolds = false, class Op, class Stage, class Lines = OneLine>
__device__ __forceinline__ uint64_t Walk(const Op& op, const Stage& stage, Carry<Op>& carry,
                                         int begin, int end, IndexCounter index,
                                         const Lines& lines = {}) {
  constexpr bool kRestarts = !std::is_same_v<Lines, OneLine>;
  constexpr bool kAlwaysSuits = !HasShortcut<Op> || (AlwaysAdvances<Op> && !kFolds);
  if (begin >= end) return 0;
  const bool aligned = !Stage::kAlignsBatches || InAllActive(begin % kBatchSize == 0);
  uint32_t starts = 0;
  [[maybe_unused]] bool seed_suits = true;
  if constexpr (kRestarts) {
    starts = lines.bits;
    if constexpr (!kAlwaysSuits) seed_suits = starts == 0 || op.Suits(lines.seed);
  }
  const auto restart = [&]() __attribute__((always_inline)) {
    if constexpr (kRestarts) {
      carry = Carry<Op>::After(op, lines.seed);
      index.next = lines.index;
    }
  };
  const auto suits = [&](const Batch<Op>& batch) __attribute__((always_inline)) {
    if constexpr (kAlwaysSuits) {
      return true;
    } else if constexpr (Renests<Op>) {
      // `running` has the rest of each.
      const auto part = [&](const auto& state) { return op.SuitsNested(state); };
      return batch.SuitsShortcut(op,
                                 seed_suits & part(carry.tiles) & part(carry.groups) &
                                     part(carry.leaves) & part(carry.leaf),
                                 carry.running);
    } else if constexpr (Nests<Op>) {
      return batch.SuitsShortcut(op, seed_suits, carry.tiles, carry.groups, carry.leaves,
                                 carry.leaf);
    } else if constexpr (kFolds && !Selects<Op>) {
      return batch.SuitsShortcut(op, seed_suits, carry.running, carry.leaf);
    } else {
      return batch.SuitsShortcut(op, seed_suits, carry.running);
    }
  };
  uint64_t overflows = 0;
  int at = begin;
  // A plain batch is whole, and no line starts inside it.
  const auto steps = [&]<class Stepper>(const Stepper& stepper, Batch<Op>& batch, int count,
                                        bool plain) __attribute__((always_inline)) {
    uint32_t own_overflows = 0;
    UPSWEEP_UNROLL
    for (int i = 0; i < kBatchSize; ++i) {
      if (!plain && i > 0 && i >= count) break;
      if (!plain && i > 0 && (starts >> i & 1) != 0) restart();
      if (carry.template Step<kFolds>(stepper, batch.At(i, index.Take()))) own_overflows |= 1U << i;
      batch.values[i] = stepper.Finish(carry.running);
      if constexpr (Indexes<Stepper>) {
        if (stage.plan().indices.data != nullptr)
          stage.WriteIndex(at + i, stepper.Index(carry.running));
      }
    }
    overflows |= uint64_t{own_overflows} << (at - begin);
    if constexpr (!std::is_same_v<Stepper, Op>) {
      if constexpr (!Advances<Op>) carry.running = Settled(op, carry.running);
      if constexpr (kFolds) carry.leaf = Settled(op, carry.leaf);
    }
  };

  if constexpr (kHurries<Op, Stage>) {
    constexpr int kStep = kUnrolledBatches<Op, Stage> * kBatchSize;
    // A line that starts with a batch does not spoil it.
    constexpr uint32_t kInsides = 0xfefefefe;
    static_assert(kBatchSize == 8);
    if (aligned && (!kRestarts || InAllActive((starts & kInsides) == 0)) &&
        MayHurry(op, carry.running, seed_suits)) {
      Hurry<Op>(stage, [&](const auto& fixed, bool has_tensor) __attribute__((always_inline)) {
        UPSWEEP_NO_UNROLL
        while (at + kStep <= end) {
          UPSWEEP_UNROLL
          for (int i = 0; i < kStep; i += kBatchSize, at += kBatchSize, starts >>= kBatchSize) {
            if ((starts & 1) != 0) restart();
            Batch<Op> batch(op, fixed, {at, kBatchSize, true}, has_tensor);
            if (!(StaysSuited<Op> ? batch.SuitsShortcut(op, true) : suits(batch))) return;
            steps(ShortcutOf(op), batch, kBatchSize, true);
            fixed.WriteValues({at, kBatchSize, true}, batch.values);
          }
        }
      });
    }
  }
  UPSWEEP_NO_UNROLL
  for (; at < end; at += kBatchSize, starts >>= kBatchSize) {
    const Stretch cells{at, Min(end - at, kBatchSize), aligned};
    bool plain = cells.count == kBatchSize;
    if constexpr (kRestarts) {
      if ((starts & 1) != 0) restart();
      plain = InAllActive(plain && starts % (1U << kBatchSize) <= 1);
    }
    Batch<Op> batch(op, stage, cells, HasTensor(stage));
    // Where lines are long, few batches are not plain, and those can go the general way.
    if ((kAlwaysSuits || kRestarts || kFolds || plain) && suits(batch)) {
      plain ? steps(ShortcutOf(op), batch, kBatchSize, true)
            : steps(ShortcutOf(op), batch, cells.count, false);
    } else if (Selects<Op> && plain) {
      steps(op, batch, kBatchSize, true);
    } else {
      steps(op, batch, cells.count, false);
    }
    stage.WriteValues(cells, batch.values);
  }
  return overflows;
}

// A thread's leaf, or what this call has of it: the line's positions from `at`, which are staged as
// elements [begin, end).
struct Leaf {
  __device__ __forceinline__ bool empty() const { return begin >= end; }
  __device__ __forceinline__ bool Ends(const Line& line) const {
    return !empty() && at + (end - begin) == line.length;
  }
  __device__ __forceinline__ IndexCounter Index(const ScanPlan& plan, const Line& line) const {
    return {plan.IndexAt(line, at), plan.index_step};
  }

  int64_t at;
  int begin;
  int end;
};

template <bool kFolds = false, class Op, class Stage>
__device__ __forceinline__ void Walk(const Op& op, const Stage& stage, const Line& line,
                                     const Leaf& leaf, Carry<Op>& carry) {
  const ScanPlan& plan = stage.plan();
  const uint64_t overflows =
      Walk<kFolds>(op, stage, carry, leaf.begin, leaf.end, leaf.Index(plan, line));
  if (overflows != 0) plan.ReportOverflow(line, leaf.at + __ffsll(overflows) - 1);
  carry.overflowed = (overflows >> (leaf.end - leaf.begin - 1)) != 0;
}

// The next two are the passes of a thread that has one leaf of a line, beside other threads. With
// `is_inner`, the leaf neither starts nor ends the line, which saves asking.

template <class Op, class Stage>
__device__ __forceinline__ typename Op::State FoldLeaf(const Op& op, const Stage& stage,
                                                       const Line& line, const Leaf& leaf,
                                                       bool is_inner) {
  const ScanPlan& plan = stage.plan();
  typename Op::State state = op.Identity();
  if (!is_inner && plan.carry_in != nullptr && leaf.at == 0 && !leaf.empty()) {
    state = static_cast<const Carry<Op>*>(plan.carry_in)[line.id].leaf;
  }
  state = Fold(op, stage, state, leaf.begin, leaf.end, leaf.Index(plan, line));
  // It waits there for WalkLeaf, rather than in every thread's registers.
  if (!is_inner && plan.carry_out != nullptr && leaf.Ends(line)) {
    static_cast<Carry<Op>*>(plan.carry_out)[line.id].leaf = state;
  }
  return state;
}

// prefixes() gives a Carry with those three. Reading them twice takes fewer registers than keeping
// them.
template <class Op, class Stage, class Prefixes>
__device__ __forceinline__ void WalkLeaf(const Op& op, const Stage& stage, const Line& line,
                                         const Leaf& leaf, bool is_inner,
                                         const Prefixes& prefixes) {
  const ScanPlan& plan = stage.plan();
  const bool ends = !is_inner && leaf.Ends(line);
  if (leaf.empty() || (plan.NeedsOnlyEnds() && !ends)) return;
  auto* carries = static_cast<Carry<Op>*>(plan.carry_out);
  if (ends && carries != nullptr) {
    Carry<Op> last = prefixes();
    last.leaf = carries[line.id].leaf;
    const int64_t position = plan.position + line.length;
    if (position % kLeafSize == 0) last.CloseLeaf(op, position);
    carries[line.id] = last;
  }
  Carry<Op> carry = prefixes();
  carry.OpenLeaf(op);
  if (!is_inner && leaf.at == 0 && plan.position % kLeafSize != 0) {
    carry.leaf = static_cast<const Carry<Op>*>(plan.carry_in)[line.id].leaf;
    carry.running = static_cast<const Carry<Op>*>(plan.carry_in)[line.id].running;
  }
  Walk(op, stage, line, leaf, carry);
  if (!ends) return;
  WriteTotal(op, plan, line, carry);
  if (carries == nullptr) return;
  carries[line.id].running = carry.running;
  carries[line.id].overflowed = carry.overflowed;
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PASSES_CUH_
