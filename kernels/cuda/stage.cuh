// The two passes that a thread makes over staged elements: one for its leaf's aggregate and, once
// the prefix is known, one that replaces the elements with results.

#ifndef UPSWEEP_KERNELS_CUDA_STAGE_CUH_
#define UPSWEEP_KERNELS_CUDA_STAGE_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/plane.cuh"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan_plan.h"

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

// A plane of values and, if the scan has coefficients or indices, a second for those. Index is the
// type in which indices are staged.
template <class Op, class Slot, class Index>
class Stage {
 public:
  using State = typename Op::State;

  static UPSWEEP_INLINE bool HasSecondPlane(const ScanPlan& plan) {
    return (TakesCoefficients<Op> && plan.coefficients.data != nullptr) ||
           (Indexes<Op> && plan.indices.data != nullptr);
  }

  static UPSWEEP_INLINE int BytesFor(const ScanPlan& plan, int elements) {
    return elements * (sizeof(Slot) + (HasSecondPlane(plan) ? sizeof(Second) : 0));
  }

  __device__ __forceinline__ Stage(const ScanPlan& plan, std::byte* memory, int elements)
      : plan_(plan), values_(memory), second_(memory + elements * sizeof(Slot)) {}

  __device__ __forceinline__ const Plane<Slot>& values() const { return values_; }
  __device__ __forceinline__ const auto& indices() const { return second_; }

  // These move elements [begin, end) of the group at `group`, in the way of Plane::Load. The
  // group's element 0 is at position `at` of the line.
  __device__ __forceinline__ void Load(int group, const Line& line, int64_t at, int begin, int end,
                                       int share) const {
    if (begin >= end) return;
    values_.From(group).Load(plan_.input, line.input + at * plan_.input.step, begin, end, share);
    if constexpr (TakesCoefficients<Op>) {
      if (HasSecondPlane(plan_)) {
        second_.From(group).Load(plan_.coefficients,
                                 line.coefficients + at * plan_.coefficients.step, begin, end,
                                 share);
      }
    }
  }

  __device__ __forceinline__ void Store(int group, const Line& line, int64_t at, int begin, int end,
                                        int share) const {
    if (begin >= end || plan_.output.data == nullptr) return;
    const int64_t slot = at + plan_.shift;
    values_.From(group).Store(plan_.output, line.output + slot * plan_.output.step, begin, end,
                              share);
    if constexpr (Indexes<Op>) {
      if (HasSecondPlane(plan_)) {
        second_.From(group).template StoreElements<int64_t>(
            plan_.indices, line.indices + slot * plan_.indices.step, begin, end, share);
      }
    }
  }

  // Takes a staged result as a line's total.
  __device__ __forceinline__ void StoreTotal(int element, int64_t line) const {
    VisitSlotType<Slot>(plan_.totals.dtype, [&]<class T>(T) {
      if constexpr (kStores<Slot, T>) {
        static_cast<T*>(plan_.totals.data)[line] = FromSlot<T>(values_[element]);
      }
    });
  }

  // Appends elements [begin, end) to `state`. The whole warp calls it.
  __device__ __forceinline__ State Fold(const Op& op, State state, int begin, int end,
                                        IndexCounter index) const {
    Visit<false>(begin, end, index, [&](int, const auto& element, Slot&, Second&) {
      state = op.Append(state, element);
    });
    return state;
  }

  // Replaces elements [begin, end), at most 64, with their results, and returns a bit for each one
  // that overflows. `start_line(i, carry, index)` runs before element begin + i; if a line starts
  // there, it resets the last two and returns true. The whole warp calls it.
  template <class StartLine>
  __device__ __forceinline__ uint64_t Walk(const Op& op, Carry<Op>& carry, int begin, int end,
                                           IndexCounter index, const StartLine& start_line) const {
    uint64_t overflows = 0;
    Visit<true>(begin, end, index, [&](int i, auto element, Slot& value, Second& second) {
      if (start_line(i, carry, index)) element.index = index.Take();
      if (carry.Step(op, element)) overflows |= uint64_t{1} << i;
      value = Narrow<Slot>(op.Finish(carry.running));
      if constexpr (Indexes<Op>) second = static_cast<Index>(op.Index(carry.running));
    });
    return overflows;
  }

 private:
  static_assert(!(Indexes<Op> && TakesCoefficients<Op>), "there is one plane for both");
  using Second = std::conditional_t<Indexes<Op>, Index, Slot>;
  static constexpr int kBatch = Max(Plane<Slot>::kChunkSize, Plane<Second>::kChunkSize);
  // Unrolling a costly operator would only fill the instruction cache.
  static constexpr int kUnroll = sizeof(State) <= 8 ? kLeafSize / kBatch : 1;

  template <class T>
  static __device__ __forceinline__ void ReadBatch(const Plane<T>& plane, int leaf, int within,
                                                   Vector<T, kBatch>& batch) {
    UPSWEEP_UNROLL
    for (int i = 0; i < kBatch; i += Plane<T>::kChunkSize) {
      const uint4 chunk = reinterpret_cast<const uint4&>(plane.ChunkAt(leaf, within + i));
      memcpy(&batch.at[i], &chunk, sizeof(chunk));
    }
  }

  template <class T>
  static __device__ __forceinline__ void WriteBatch(const Plane<T>& plane, int leaf, int within,
                                                    const Vector<T, kBatch>& batch) {
    UPSWEEP_UNROLL
    for (int i = 0; i < kBatch; i += Plane<T>::kChunkSize) {
      uint4 chunk;
      memcpy(&chunk, &batch.at[i], sizeof(chunk));
      reinterpret_cast<uint4&>(plane.ChunkAt(leaf, within + i)) = chunk;
    }
  }

  // Calls visit(i, element, value, second) for each element, and with kWrites keeps what it leaves
  // in the last two.
  template <bool kWrites, class Visitor>
  __device__ __forceinline__ void Visit(int begin, int end, IndexCounter& index,
                                        const Visitor& visit) const {
    const bool reads_second = TakesCoefficients<Op> && HasSecondPlane(plan_);
    const bool writes_second = kWrites && Indexes<Op> && HasSecondPlane(plan_);
    const auto step = [&](int i, Slot& value, Second& second) {
      Element<decltype(ValueOf(value))> element{ValueOf(value), {}, index.Take()};
      if constexpr (TakesCoefficients<Op>) element.coefficient = ValueOf(second);
      visit(i, element, value, second);
    };

    const bool whole_leaf = begin % kLeafSize == 0 && end - begin == kLeafSize;
    if (__all_sync(kWholeWarp, whole_leaf || begin >= end)) {
      if (!whole_leaf) return;
#pragma unroll kUnroll
      for (int within = 0; within < kLeafSize; within += kBatch) {
        Vector<Slot, kBatch> values;
        Vector<Second, kBatch> seconds{};
        ReadBatch(values_, begin, within, values);
        if (reads_second) ReadBatch(second_, begin, within, seconds);
        UPSWEEP_UNROLL
        for (int i = 0; i < kBatch; ++i) step(within + i, values.at[i], seconds.at[i]);
        if (kWrites) WriteBatch(values_, begin, within, values);
        if (writes_second) WriteBatch(second_, begin, within, seconds);
      }
      return;
    }
#pragma unroll(sizeof(State) <= 8 ? 4 : 1)
    for (int at = begin; at < end; ++at) {
      Slot value = values_[at];
      Second second = reads_second ? second_[at] : Second{};
      step(at - begin, value, second);
      if (kWrites) values_[at] = value;
      if (writes_second) second_[at] = second;
    }
  }

  const ScanPlan& plan_;
  Plane<Slot> values_;
  Plane<Second> second_;
};

// Replaces each state with the fold of `start` and those before it, and returns the fold of all.
template <int kCount, class Op>
__device__ __forceinline__ typename Op::State FoldInPlace(const Op& op, typename Op::State start,
                                                          typename Op::State* states) {
#pragma unroll(sizeof(start) <= 8 ? kCount : 4)
  for (int i = 0; i < kCount; ++i) {
    const typename Op::State state = states[i];
    states[i] = start;
    start = op.Combine(start, state);
  }
  return start;
}

// For walks within one line.
struct NoLineStarts {
  template <class Carry>
  __device__ __forceinline__ bool operator()(int, Carry&, IndexCounter&) const {
    return false;
  }
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_STAGE_CUH_
