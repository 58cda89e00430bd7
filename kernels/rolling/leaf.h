// The steps that both back ends take along one leaf of work.h.

#ifndef UPSWEEP_KERNELS_ROLLING_LEAF_H_
#define UPSWEEP_KERNELS_ROLLING_LEAF_H_

#include <cstdint>

#include "upsweep/kernels/rolling/work.h"

namespace upsweep::kernels {

// What the windows that end in a leaf have of it, and of the leaf a window before. The leaves have
// at most kMost elements.
template <class Op, int kMost = kWindowLeaf>
class LeafWindows {
 public:
  using Real = typename Op::Real;
  using Value = typename Op::Value;
  using Result = typename Op::Result;
  using Fold = typename Windows<Op>::Fold;
  using Between = typename Windows<Op>::Between;

  // Reads the elements that have a bit, from `first` on.
  static UPSWEEP_INLINE void Read(const Windows<Op>& all, int64_t first, uint32_t wanted, Real* x) {
    const int64_t step = all.slabs.inner;
    LoadBatch(
        Batch<kMost, 1>{0, StepsOf(all)}, all.input, all.input_type,
        [=](int i, int64_t /*at*/) { return (wanted >> i & 1) != 0 ? first + i * step : 0; }, x);
  }

  static UPSWEEP_INLINE void Write(const Windows<Op>& all, const WindowLeaf& leaf,
                                   const Result* results) {
    const int64_t step = all.slabs.inner;
    StoreBatch(
        Batch<kMost, 1>{0, leaf.count}, all.output, all.output_type,
        [&](int i, int64_t /*at*/) { return leaf.first + i * step; }, results);
  }

  // This comes first, with the elements a window before the leaf's.
  UPSWEEP_INLINE void TakeEarlier(const Windows<Op>& all, const WindowLeaf& leaf, const Real* x) {
    Value suffix = Op::kNothing;
    earlier_present_ = Present(all, leaf.earlier, x);
    ForSteps</*kBackwards=*/true>(all, [&](int i, uint32_t starts) {
      if ((starts >> (i + 1) & 1) != 0) suffix = Op::kNothing;
      values_[i] = suffix;
      suffix = all.op.Combine(all.op.Lift(x[i], (earlier_present_ >> i & 1) != 0), suffix);
    });
    folds.earlier = {suffix, CountOnes(earlier_present_)};
  }

  template <bool kFirstPass>
  UPSWEEP_INLINE void TakeOwn(const Windows<Op>& all, const WindowLeaf& leaf, const Real* x) {
    Value prefix = Op::kNothing;
    own_present_ = Present(all, (1U << leaf.count) - 1, x);
    ForSteps</*kBackwards=*/false>(all, [&](int i, uint32_t starts) {
      if (!kFirstPass && (starts >> i & 1) != 0) prefix = Op::kNothing;
      prefix = all.op.Combine(prefix, all.op.Lift(x[i], (own_present_ >> i & 1) != 0));
      if constexpr (!kFirstPass) values_[i] = all.op.Combine(values_[i], prefix);
    });
    folds.own = {prefix, CountOnes(own_present_)};
  }

  // `leaves` has the run's that come before the leaf, and those after it a window before.
  UPSWEEP_INLINE void Complete(const Windows<Op>& all, const Fold& leaves, const Between& between,
                               Result* results) const {
    const Value middle = all.op.Combine(leaves.value, between.value);
    const uint32_t one_block = (1U << Min<int64_t>(all.cuts.window, kWindowLeaf)) - 1;
    const int64_t count = between.count + leaves.count + CountOnes(earlier_present_ & one_block);
    const auto gain_by = [&](int i) {
      const uint32_t so_far = (2U << i) - 1;
      return CountOnes(own_present_ & so_far) - CountOnes(earlier_present_ & so_far);
    };
    const Batch<kMost, 1> each{0, StepsOf(all)};
    each.ForEach(
        [&](int i, int64_t) { results[i] = all.op.Finish(all.op.Combine(values_[i], middle)); });
    if (Op::kScan == Operator::kSum && all.divides)
      each.ForEach([&](int i, int64_t) { results[i] /= static_cast<Result>(count + gain_by(i)); });
    if (own_present_ == earlier_present_ && count >= all.min_periods) return;
    const auto lacking = static_cast<int>(Clamp<int64_t>(all.min_periods - count, -32, 32));
    each.ForEach([&](int i, int64_t) {
      if (gain_by(i) < lacking) results[i] = static_cast<Result>(kNan);
    });
  }

  // Of the whole leaves.
  struct {
    Fold own;
    Fold earlier;
  } folds;

 private:
  // A GPU's registers can only be indexed by constants.
  static UPSWEEP_INLINE int StepsOf([[maybe_unused]] const Windows<Op>& all) {
#ifdef __CUDA_ARCH__
    return kMost;
#else
    return all.cuts.size;
#endif
  }

  static UPSWEEP_INLINE uint32_t Present(const Windows<Op>& all, uint32_t wanted, const Real* x) {
    const Batch<kMost, 1> each{0, StepsOf(all)};
    bool lacks_any = false;
    each.ForEach([&](int i, int64_t) { lacks_any |= IsNan(x[i]); });
    if (lacks_any) [[unlikely]]
      each.ForEach([&](int i, int64_t) { wanted &= ~(uint32_t{IsNan(x[i])} << i); });
    return wanted;
  }

  // Calls visit(i, starts) along a leaf. Without blocks that start inside it, there is less to do.
  template <bool kBackwards, class Visit>
  static UPSWEEP_INLINE void ForSteps(const Windows<Op>& all, const Visit& visit) {
    const int end = StepsOf(all);
    const auto with = [&](uint32_t starts) {
      Batch<kMost, 1>{0, end}.ForEach(
          [&](int i, int64_t) { visit(kBackwards ? end - 1 - i : i, starts); });
    };
    all.cuts.starts == 0 ? with(0) : with(all.cuts.starts);
  }

  Value values_[kMost];
  // A bit for each element that is not missing.
  uint32_t own_present_ = 0;
  uint32_t earlier_present_ = 0;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_ROLLING_LEAF_H_
