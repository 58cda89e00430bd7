// The two passes that a thread makes over staged elements: one for its leaf's aggregate and, once
// the prefix is known, one that replaces the elements with results.
//
// They take a RowStage or a LeafStage.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_PASSES_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_PASSES_CUH_

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/cuda/chain.cuh"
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

// Consecutive staged elements, as values.
template <class Op>
struct Batch {
  using Value = typename Op::Value;
  static constexpr int kSize = kBatchSize<Op>;

  template <class Stage>
  __device__ __forceinline__ Batch(const Op& op, const Stage& stage, const Stretch& cells) {
    stage.ReadValues(cells, values);
    if constexpr (TakesCoefficients<Op>) {
      if constexpr (requires { op.coefficient(); }) {
        if (stage.plan().coefficients.data == nullptr) {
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
  __device__ __forceinline__ bool SuitsShortcut(const Op& op, const State&... states) const {
    if constexpr (HasShortcut<Op>) {
      bool suits = (op.Suits(states) & ...);
      if (Selects<Op> && !suits) return false;
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) suits &= op.Suits(At(i, 0));
      return InAllActive(suits);
    } else {
      return true;
    }
  }

  Value values[kSize];
  Value coefficients[kSize] = {};
};

template <class Op>
__device__ __forceinline__ decltype(auto) ShortcutOf(const Op& op) {
  if constexpr (HasShortcut<Op>) {
    return op.Shortcut();
  } else {
    return (op);
  }
}

// A whole leaf of a cheap operator, with its types known, is quickest as straight code.
template <class Op, class Stage>
inline constexpr bool kUnrollsLeaves =
    Stage::kHasFixedTypes && sizeof(typename Op::State) <= 8 && !HasShortcut<Op>;

// Appends elements [begin, end) to `state`.
template <class Op, class Stage>
__device__ __forceinline__ typename Op::State Fold(const Op& op, const Stage& stage,
                                                   typename Op::State state, int begin, int end,
                                                   IndexCounter index) {
  constexpr int kSize = Batch<Op>::kSize;
  if (begin >= end) return state;
  const bool aligned = InAllActive(begin % kSize == 0);
  if (kUnrollsLeaves<Op, Stage> && InAllActive(aligned && end - begin == kLeafSize)) {
    UPSWEEP_UNROLL
    for (int at = 0; at < kLeafSize; at += kSize) {
      const Batch<Op> batch(op, stage, {begin + at, kSize, true});
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) state = op.Append(state, batch.At(i, index.Take()));
    }
    return state;
  }
  UPSWEEP_NO_UNROLL
  for (int at = begin; at < end; at += kSize) {
    const int count = Min(end - at, kSize);
    const Batch<Op> batch(op, stage, {at, count, aligned});
    if (count == kSize && batch.SuitsShortcut(op, state)) {
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) {
        state = ShortcutOf(op).Append(state, batch.At(i, index.Take()));
      }
      state = Settled(op, state);
    } else {
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) {
        if (i < count) state = op.Append(state, batch.At(i, index.Take()));
      }
    }
  }
  return state;
}

// In place of `restart`, for a walk in which no line starts.
struct OneLine {};

// Replaces elements [begin, end), at most 64, with their results, and returns a bit for each one
// that overflows. Bit i of `starts` says that another line starts at begin + i, before which
// `restart(carry, index)` runs. `carry.leaf` is kept only if the operator nests or selects.
template <class Op, class Stage, class Restart>
__device__ __forceinline__ uint64_t Walk(const Op& op, const Stage& stage, Carry<Op>& carry,
                                         int begin, int end, IndexCounter index, uint32_t starts,
                                         const Restart& restart) {
  constexpr int kSize = Batch<Op>::kSize;
  if (begin >= end) return 0;
  const bool aligned = InAllActive(begin % kSize == 0);
  uint64_t overflows = 0;
  const auto walk_batch = [&](const Stretch& cells, bool whole) __attribute__((always_inline)) {
    const int at = cells.at;
    const int count = cells.count;
    Batch<Op> batch(op, stage, cells);
    uint32_t own_overflows = 0;
    const auto step = [&]<class Stepper>(const Stepper& stepper, int i) {
      if (carry.Step(stepper, batch.At(i, index.Take()))) own_overflows |= 1U << i;
      batch.values[i] = stepper.Finish(carry.running);
      if constexpr (Indexes<Stepper>) {
        if (stage.plan().indices.data != nullptr)
          stage.WriteIndex(at + i, stepper.Index(carry.running));
      }
    };
    if (whole &&
        (AlwaysAdvances<Op> ? true
         : Nests<Op> ? batch.SuitsShortcut(op, carry.tiles, carry.groups, carry.leaves, carry.leaf)
                     : batch.SuitsShortcut(op, carry.running))) {
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) step(ShortcutOf(op), i);
      carry.running = Settled(op, carry.running);
    } else {
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) {
        if constexpr (!std::is_same_v<Restart, OneLine>) {
          if ((starts >> i & 1) != 0) restart(carry, index);
        }
        if (i < count) step(op, i);
      }
    }
    overflows |= uint64_t{own_overflows} << (at - begin);
    stage.WriteValues(cells, batch.values);
  };
  if (kUnrollsLeaves<Op, Stage> &&
      InAllActive(aligned && end - begin == kLeafSize && starts == 0)) {
    UPSWEEP_UNROLL
    for (int at = 0; at < kLeafSize; at += kSize) walk_batch({begin + at, kSize, true}, true);
  } else {
    UPSWEEP_NO_UNROLL
    for (int at = begin; at < end; at += kSize, starts >>= kSize) {
      bool whole = end - at >= kSize;
      if constexpr (!std::is_same_v<Restart, OneLine>) {
        whole = InAllActive(whole && starts % (1U << kSize) == 0);
      }
      walk_batch({at, Min(end - at, kSize), aligned}, whole);
    }
  }
  if constexpr (!Nests<Op> && !Selects<Op>) carry.leaf = op.Identity();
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

template <class Op, class Stage>
__device__ __forceinline__ void Walk(const Op& op, const Stage& stage, const Line& line,
                                     const Leaf& leaf, Carry<Op>& carry) {
  const ScanPlan& plan = stage.plan();
  const uint64_t overflows =
      Walk(op, stage, carry, leaf.begin, leaf.end, leaf.Index(plan, line), 0, OneLine());
  if (overflows != 0) plan.ReportOverflow(line, leaf.at + __ffsll(overflows) - 1);
  carry.overflowed = (overflows >> (leaf.end - leaf.begin - 1)) != 0;
}

// The next two are the passes of a thread that has one leaf of a line, beside other threads.

template <class Op, class Stage>
__device__ __forceinline__ typename Op::State FoldLeaf(const Op& op, const Stage& stage,
                                                       const Line& line, const Leaf& leaf) {
  const ScanPlan& plan = stage.plan();
  typename Op::State state = op.Identity();
  if (plan.carry_in != nullptr && leaf.at == 0 && !leaf.empty()) {
    state = static_cast<const Carry<Op>*>(plan.carry_in)[line.id].leaf;
  }
  state = Fold(op, stage, state, leaf.begin, leaf.end, leaf.Index(plan, line));
  // It waits there for WalkLeaf, rather than in every thread's registers.
  if (plan.carry_out != nullptr && leaf.Ends(line)) {
    static_cast<Carry<Op>*>(plan.carry_out)[line.id].leaf = state;
  }
  return state;
}

// `carry` has the three prefixes.
template <class Op, class Stage>
__device__ __forceinline__ void WalkLeaf(const Op& op, const Stage& stage, const Line& line,
                                         const Leaf& leaf, Carry<Op> carry) {
  const ScanPlan& plan = stage.plan();
  if (leaf.empty() || (plan.NeedsOnlyEnds() && !leaf.Ends(line))) return;
  auto* carries = static_cast<Carry<Op>*>(plan.carry_out);
  if (carries != nullptr && leaf.Ends(line)) {
    Carry<Op> last = carry;
    last.leaf = carries[line.id].leaf;
    const int64_t position = plan.position + line.length;
    if (position % kLeafSize == 0) last.CloseLeaf(op, position);
    carries[line.id] = last;
  }
  carry.OpenLeaf(op);
  if (leaf.at == 0 && plan.position % kLeafSize != 0) {
    carry.leaf = static_cast<const Carry<Op>*>(plan.carry_in)[line.id].leaf;
    carry.running = static_cast<const Carry<Op>*>(plan.carry_in)[line.id].running;
  }
  Walk(op, stage, line, leaf, carry);
  if (!leaf.Ends(line)) return;
  WriteTotal(op, plan, line, carry);
  if (carries == nullptr) return;
  carries[line.id].running = carry.running;
  carries[line.id].overflowed = carry.overflowed;
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PASSES_CUH_
