// How windows are folded. This order decides the bits of their sums.
//
// A line is cut into blocks of the window's length, so that each window is a suffix of one block
// and a prefix of the next. Blocks are cut alike into runs, and runs into leaves. A window is then
//
//   (the rest of a leaf + the start of the leaf a block later) + (whole leaves + whole runs).
//
// The leaves of a run are folded by doubling, and the runs of a block by a scan. So the cost does
// not grow with the window, and nothing outside it is ever added or taken away.

#ifndef UPSWEEP_KERNELS_ROLLING_WORK_H_
#define UPSWEEP_KERNELS_ROLLING_WORK_H_

#include <cstdint>
#include <limits>
#include <type_traits>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/group/grouping.h"
#include "upsweep/kernels/scan.h"
#include "upsweep/kernels/slabs.h"

namespace upsweep::kernels {

inline constexpr int kWindowLeaf = 16;
inline constexpr int kRunLeaves = 32;

// Elements are read as a Real that holds them. Combine commutes.
template <class Float>
struct Adding {
  using Real = Float;
  using Value = double;
  using Result = double;
  static constexpr Operator kScan = Operator::kSum;
  static constexpr Value kNothing = 0;

  UPSWEEP_INLINE Value Lift(Real x, bool counts) const { return Widen<Value>(counts ? x : 0); }
  UPSWEEP_INLINE Value Combine(Value a, Value b) const { return a + b; }
  UPSWEEP_INLINE Result Finish(Value sum) const { return sum; }
};

// Values are integers in the floats' order, or its reverse, so that the zeros have an order too.
template <class Float>
struct Choosing {
  using Real = Float;
  using Value = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;
  using Result = Float;
  static constexpr Operator kScan = Operator::kMin;
  static constexpr Value kNothing = std::numeric_limits<Value>::max();

  static UPSWEEP_INLINE Value Fold(Value bits) {
    return bits ^ ((bits >> (8 * sizeof(Value) - 1)) & kNothing);
  }
  UPSWEEP_INLINE Value Lift(Real x, bool counts) const {
    return counts ? Fold(BitCast<Value>(x)) ^ flip : +kNothing;
  }
  UPSWEEP_INLINE Value Combine(Value a, Value b) const { return Min(a, b); }
  // kNothing reads as a NaN.
  UPSWEEP_INLINE Result Finish(Value value) const { return BitCast<Real>(Fold(value ^ flip)); }

  Value flip;  // all ones for the greatest
};

struct WindowCuts {
  UPSWEEP_INLINE int run_size() const { return size << leaf_bits; }
  UPSWEEP_INLINE int64_t RunsIn(int64_t length) const {
    return length / period * runs + CeilDiv<int64_t>(length % period, run_size());
  }

  int64_t window;
  // The window or, if that is short, as many blocks as fit one leaf.
  int64_t period;
  // A period has so many runs, of 2^leaf_bits leaves of this size. Its last may be short or empty.
  int64_t runs;
  int leaf_bits;
  int size;
  // A bit for each element of a leaf, but the first, that starts a block.
  uint32_t starts;
};

struct CountRunsWork {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    batch.ForEach([&](int /*i*/, int64_t group) {
      counts[group] = cuts.RunsIn(offsets[group + 1] - offsets[group]);
    });
  }

  WindowCuts cuts;
  const int64_t* offsets;
  int64_t* counts;
};

struct WindowRun {
  int64_t item;
  int64_t number;  // in its block
  // Its first element, that one's position in the line, and how many the line has from there on.
  int64_t first;
  int64_t position;
  int64_t left;
  int extent;  // in a line that goes on
};

struct WindowLeaf {
  int64_t first;
  int count;
  // A bit for each element that the line has a window before the leaf's.
  uint32_t earlier;
};

// An item is a run. If a block has several, a first pass finds their aggregates.
template <class Op>
struct Windows {
  using Value = typename Op::Value;

  // Of some whole leaves of a run.
  struct Fold {
    Value value = Op::kNothing;
    int count = 0;
  };

  UPSWEEP_INLINE WindowRun RunOf(int64_t item) const {
    auto [slab, number, column] = runs.PlaceOf(item);
    int64_t begin = 0;
    int64_t end = slabs.length;
    if (group_count > 1) {
      const int64_t* firsts = first_runs;
      const int64_t group =
          LastAtMost(int64_t{0}, group_count, number, [firsts](int64_t g) { return firsts[g]; });
      number -= first_runs[group];
      begin = offsets[group];
      end = offsets[group + 1];
    }
    const int64_t block = cuts.runs == 1 ? number : Quotient(number, cuts.runs);
    number -= block * cuts.runs;
    const int64_t in_block = number * cuts.run_size();
    const int64_t position = block * cuts.period + in_block;
    return {item,
            number,
            (slab * slabs.length + begin + position) * slabs.inner + column,
            position,
            end - begin - position,
            static_cast<int>(Min<int64_t>(cuts.period - in_block, cuts.run_size()))};
  }

  UPSWEEP_INLINE WindowLeaf LeafOf(const WindowRun& run, int number) const {
    const int at = number * cuts.size;
    const int full = Clamp(run.extent - at, 0, cuts.size);
    const auto up_to = [&](int64_t end) {
      return static_cast<int>(Clamp<int64_t>(end - at, 0, full));
    };
    return {run.first + at * slabs.inner, up_to(run.left),
            (1U << up_to(run.left + cuts.window)) - (1U << up_to(cuts.window - run.position))};
  }

  // With a window past the bound no leaf has earlier elements, and the product could overflow.
  UPSWEEP_INLINE int64_t EarlierFirst(const WindowLeaf& leaf) const {
    return leaf.first - Min(cuts.window, slabs.length + kWindowLeaf) * slabs.inner;
  }

  UPSWEEP_INLINE Fold Combine(const Fold& a, const Fold& b) const {
    return {op.Combine(a.value, b.value), a.count + b.count};
  }

  UPSWEEP_INLINE void Summarise(const WindowRun& run, const Fold& all) const {
    aggregates[run.item] = all.value;
    counts[run.item] = static_cast<uint16_t>(all.count);
    const Slabs::Place place = runs.PlaceOf(run.item);
    if (place.slab == 0 && place.column == 0)
      block_starts[place.position] = run.number == 0 ? 1 : 0;
  }

  // Of the whole runs between a run and the one a window before it.
  struct Between {
    Value value = Op::kNothing;
    int64_t count = 0;
  };

  UPSWEEP_INLINE Between RunsBefore(const WindowRun& run) const {
    if (before == nullptr) return {};
    const bool has_earlier = run.position >= cuts.window;
    const int64_t back = has_earlier ? cuts.runs - 1 : run.number;
    const Value rest = has_earlier ? after[run.item - cuts.runs * runs.inner] : +Op::kNothing;
    // Counts are exact, so they can be subtracted.
    return {op.Combine(rest, before[run.item]),
            counted[run.item] - counted[run.item - back * runs.inner]};
  }

  Op op;
  bool divides;
  int64_t min_periods;
  const void* input;
  DType input_type;
  void* output;
  DType output_type;
  Slabs slabs;
  WindowCuts cuts;
  Slabs runs;
  // The groups lie end to end. These lists are not read if there is one.
  int64_t group_count;
  const int64_t* offsets;
  const int64_t* first_runs;

  // The first pass writes these. The starts are for one line, and the rest for each item.
  uint8_t* block_starts;
  Value* aggregates;
  uint16_t* counts;
  // The second reads these, unless they are null: the folds of the runs around one in its block,
  // and how many values its line has before it.
  const Value* before;
  const Value* after;
  const int64_t* counted;
};

namespace cuda {
template <bool kFirstPass, class Op>
absl::Status RunWindows(const Windows<Op>& windows, const Environment& environment);
}  // namespace cuda

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_ROLLING_WORK_H_
