// A checked histogram, as both back ends see it.
//
// They run these steps: clear the results; find the range if it is automatic; try NumPy's edges;
// settle the edges; count; round the sums of weights.

#ifndef UPSWEEP_KERNELS_HISTOGRAM_PLAN_H_
#define UPSWEEP_KERNELS_HISTOGRAM_PLAN_H_

#include <cstdint>

#include "upsweep/kernels/histogram/sample.h"
#include "upsweep/kernels/layout.h"
#include "upsweep/kernels/math/exact_sum.h"

namespace upsweep::kernels {

// What the steps learn about one row of even edges. Each integer starts as all ones and is only
// ever lowered, atomically.
struct EdgeNotes {
  uint64_t low;           // OrderedBits of the least finite sample
  uint64_t high;          // the complement of that of the greatest
  uint64_t numpy_usable;  // 0 once NumPy's edges have failed
  uint64_t margin;        // the complement of the bits of Binner's margin
  uint64_t sharp;         // 0 if a value under an edge may reach its number on the BinScale
  // The BinScale, once the edges are settled.
  double origin;
  double factor;
};

// Bits that order as the values do.
UPSWEEP_INLINE uint64_t OrderedBits(double x) {
  const auto bits = BitCast<uint64_t>(x + 0.0);
  return (bits >> 63) != 0 ? ~bits : bits | uint64_t{1} << 63;
}

UPSWEEP_INLINE double FromOrderedBits(uint64_t bits) {
  return BitCast<double>((bits >> 63) != 0 ? bits ^ uint64_t{1} << 63 : ~bits);
}

// A sample's slot is 0 below the bins, its bin + 1 within them, bins + 1 above, and bins + 2 for
// NaN.
inline constexpr int kOutlierSlots = 3;

// What all targets of a call have in common. Samples are numbered in row-major order, and a row is
// `row_size` consecutive ones.
struct SampleLayout {
  Extents extents;
  // Each target has its own `data`.
  Operand samples;
  Operand weights;
  int64_t rows;
  int64_t row_size;
  // Of several pieces, the first clears the results and makes the edges, and the last rounds.
  bool first;
  bool last;

  UPSWEEP_INLINE bool RowsAreRuns() const { return extents.of[extents.rank - 1] >= row_size; }

  UPSWEEP_INLINE int64_t OffsetOf(const Operand& operand, int64_t sample) const {
    int64_t offset = 0;
    extents.Unravel(sample, [&](int axis, int64_t at) { offset += at * operand.strides[axis]; });
    return offset;
  }

  UPSWEEP_INLINE double WeightOf(int64_t sample) const {
    return LoadAs<double>(weights.data, weights.dtype, OffsetOf(weights, sample));
  }
};

struct TargetPlan {
  const void* data;
  int64_t rows;
  // If set, how many times each sample counts.
  const uint64_t* repeats;

  int32_t bins;
  bool half_open;
  bool absolute;
  // For even bins.
  bool automatic;
  bool f32_edges;
  double low;
  double high;
  // 1 if each row has its own edges, else 0.
  int edges_per_row;
  EdgeNotes* notes;  // null for explicit edges
  const double* given_edges;

  double* edges;
  uint64_t* counts;
  uint64_t* outliers;
  // Until they are rounded, they note the weights that are not finite.
  uint64_t* weight_sums;
  ExactSum* exact_sums;
  uint64_t* collapse;

  UPSWEEP_INLINE int64_t edge_rows() const { return edges_per_row != 0 ? rows : 1; }

  UPSWEEP_INLINE uint64_t* CounterOf(int64_t row, int32_t slot) const {
    if (slot > 0 && slot <= bins) return counts + row * bins + (slot - 1);
    return outliers + row * kOutlierSlots + (slot == 0 ? 0 : slot - bins);
  }

  UPSWEEP_INLINE void AddWeight(int64_t row, int32_t slot, double weight) const {
    if (slot == 0 || slot > bins) return;
    const int64_t bin = row * bins + (slot - 1);
    exact_sums[bin].Add(weight, &weight_sums[bin]);
  }

  UPSWEEP_INLINE void RoundWeights(int64_t bin) const {
    weight_sums[bin] = BitCast<uint64_t>(exact_sums[bin].Round(weight_sums[bin]));
  }

  UPSWEEP_INLINE void NoteSpan(int64_t row, Span span) const {
    if (span.low > span.high) return;
    AtomicLower(&notes[row].low, OrderedBits(span.low));
    AtomicLower(&notes[row].high, ~OrderedBits(span.high));
  }
};

// Bytes of up to this many interleaved channels are first tallied by value, in one pass. Then each
// value is binned once, as a sample that repeats.
inline constexpr int kMaxTalliedChannels = 4;
inline constexpr int kByteValues = 256;

struct ByteTally {
  uint64_t repeats[kMaxTalliedChannels][kByteValues];  // start as zeros
  uint8_t values[kByteValues];                         // become 0, 1, 2 and so on
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_HISTOGRAM_PLAN_H_
