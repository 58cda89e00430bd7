// Scans of lines that each stand at a position of their own, which no traversal of scan/ takes.

#ifndef UPSWEEP_KERNELS_STATE_STRETCHES_H_
#define UPSWEEP_KERNELS_STATE_STRETCHES_H_

#include <cstdint>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/scan/operators/accumulators.h"
#include "upsweep/kernels/scan/plan.h"
#include "upsweep/kernels/state/scan.h"

namespace upsweep::kernels {

inline Accumulator AccumulatorOf(const ScanForm& form) {
  const ScanOptions& options = form.options;
  return MakeAccumulator(form.op, {.input = form.input,
                                   .output = form.output,
                                   .skip_nan = options.skip_nan,
                                   .wrap = options.wrap,
                                   .has_start = true,
                                   .has_coefficients = form.has_coefficients,
                                   .coefficient = options.coefficient.value_or(1),
                                   .alpha = options.alpha.value_or(1),
                                   .adjust = options.adjust});
}

// What one part adds to a line, alike in every strand.
struct Stretch {
  int64_t begin;
  int64_t length;
  // As in a ScanPiece.
  int64_t position;
  int64_t first_index;
  // Its number among the part's groups, for the overflow word.
  int64_t group;
  // Which of the old carries it goes on from, and which of the new it gives; -1 for none.
  int64_t from;
  int64_t to;
};

// Turns the indices that count a part's places, from `base`, into those that count its positions.
struct Unarranged {
  UPSWEEP_INLINE int64_t Of(int64_t index) const {
    return positions == nullptr || index < base ? index : base + positions[index - base];
  }

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    batch.ForEach([&](int /*i*/, int64_t item) { indices[item] = Of(indices[item]); });
  }

  const int64_t* positions;
  int64_t base;
  int64_t* indices;
};

struct Stretches {
  // It has no offsets and no carries.
  ScanPlan plan;
  const Stretch* all;
  int64_t count;
  int64_t groups;
  int64_t totals;  // in each strand
  // Stretches of this length or more have been scanned, and lack only their end.
  int64_t long_from;
  const void* before;
  void* after;
  Unarranged unarranged;
};

// An item is a stretch of one strand.
template <class Op>
struct StretchWork : Stretches {
  using Value = typename Op::Value;
  static constexpr int kGpuBatch = 1;

  UPSWEEP_INLINE void Walk(const Stretch& stretch, const Line& line, Carry<Op>& carry) const {
    BeginLine(op, plan, line, carry);
    const int64_t stored = plan.output.data == nullptr ? 0 : plan.StoredResults(line);
    for (int64_t at = 0; at < line.length; ++at) {
      const int64_t position = stretch.position + at;
      if (position % kLeafSize == 0) carry.OpenLeaf(op);
      const auto load = [&](const Operand& operand, int64_t first) {
        return LoadAs<Value>(operand.data, operand.dtype, first + at * operand.step);
      };
      Element<Value> element{load(plan.input, line.input), {}, stretch.first_index + at};
      if (TakesCoefficients<Op> && plan.coefficients.data != nullptr)
        element.coefficient = load(plan.coefficients, line.coefficients);
      carry.overflowed = carry.Step(op, element);
      if (carry.overflowed) plan.ReportOverflow(line, at);
      if ((position + 1) % kLeafSize == 0) carry.CloseLeaf(op, position + 1);
      if (at >= stored) continue;
      const int64_t slot = at + plan.shift;
      StoreAs(plan.output.data, plan.output.dtype, line.output + slot * plan.output.step,
              op.Finish(carry.running));
      if constexpr (Indexes<Op>) {
        if (auto* indices = static_cast<int64_t*>(plan.indices.data))
          indices[line.indices + slot * plan.indices.step] = op.Index(carry.running);
      }
    }
  }

  UPSWEEP_INLINE void Run(const Stretch& stretch, int64_t strand) const {
    const int64_t slab = Quotient(strand, plan.inner);
    const int64_t column = strand - slab * plan.inner;
    Line line = plan.LocatePart(strand, stretch.begin, stretch.begin + stretch.length, 0);
    line.id = (slab * groups + stretch.group) * plan.inner + column;
    Carry<Op> carry = FreshCarry(op, plan, 0);
    if (stretch.length < long_from) {
      if (stretch.from >= 0)
        carry = static_cast<const Carry<Op>*>(before)[stretch.from * plan.strands + strand];
      Walk(stretch, line, carry);
    }
    if (stretch.to < 0) return;
    Carry<Op>& kept = static_cast<Carry<Op>*>(after)[stretch.to * plan.strands + strand];
    if (stretch.length >= long_from) carry = kept;
    if constexpr (Indexes<Op>) {
      const auto mend = [&](typename Op::State& state) {
        state.index = unarranged.Of(state.index);
      };
      mend(carry.tiles);
      mend(carry.groups);
      mend(carry.leaves);
      mend(carry.leaf);
      mend(carry.running);
    }
    kept = carry;
    if (plan.totals.data == nullptr) return;
    if (carry.overflowed) plan.ReportOverflow(line, line.length - 1);
    StoreAs(plan.totals.data, plan.totals.dtype, (slab * totals + stretch.to) * plan.inner + column,
            op.Finish(carry.running));
  }

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    batch.ForEach([&](int /*i*/, int64_t item) {
      const int64_t number = Quotient(item, plan.strands);
      Run(all[number], item - number * plan.strands);
    });
  }

  Op op;
};

namespace cuda {
absl::Status RunStretches(const Accumulator& accumulator, const Stretches& stretches,
                          const Environment& environment);
}  // namespace cuda

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_STATE_STRETCHES_H_
