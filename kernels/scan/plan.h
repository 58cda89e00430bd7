// A checked scan, as every traversal sees it: lines, and what happens at their two ends.

#ifndef UPSWEEP_KERNELS_SCAN_PLAN_H_
#define UPSWEEP_KERNELS_SCAN_PLAN_H_

#include <cstdint>

#include "upsweep/kernels/layout.h"
#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels {

// Positions count in scan order from the line's start. The element at position p is at offset
// `input + p * step`, and likewise for the other operands' p-th slot.
struct Line {
  int64_t id;
  int64_t length;
  int64_t input;
  int64_t coefficients;
  int64_t output;
  int64_t indices;
};

// A strand is a whole run along the axis; offsets cut each strand into segments, which are lines.
struct ScanPlan {
  Extents strand_extents;
  int64_t strands;
  // The number of strands for each index of the axes before the scan's.
  int64_t inner;
  int64_t length;
  int64_t segments;
  const int64_t* offsets;

  // Their steps are negated for a reverse scan.
  Operand input;
  Operand coefficients;
  Operand output;
  Operand indices;
  // One run each, indexed by line.
  Operand init;
  Operand totals;

  bool reverse;
  // From one element's index to the next. It is 1 if nobody is given indices, so that a traversal
  // may then count them without knowing a line's length.
  int index_step;
  // 1 if the result at position p goes to slot p + 1, after the initial value.
  int shift;
  // 1 if lines have one more slot than elements.
  int extra;

  // As in ScanPiece.
  int64_t position;
  int64_t first_index;
  const void* carry_in;
  void* carry_out;

  // As in ScanOperands, and laid out as the output. Only a GPU's Multiplies operators have them.
  const void* factors;
  void* products;

  // Null if nothing is checked.
  uint64_t* overflow;

  UPSWEEP_INLINE int64_t lines() const { return strands * segments; }

  // Where a segment starts along the axis; for `segments`, where the last ends.
  UPSWEEP_INLINE int64_t SegmentStart(int64_t segment) const {
    return offsets != nullptr ? offsets[segment] : segment * length;
  }

  // The part [start, end) of a strand, with `earlier` segments before it.
  UPSWEEP_INLINE Line LocatePart(int64_t strand, int64_t start, int64_t end,
                                 int64_t earlier) const {
    // With a negated step, minus the last coordinate leads to the last element.
    const int64_t element = reverse ? 1 - end : start;
    const int64_t slot = element + extra * (reverse ? -(earlier + 1) : earlier);
    if (element == 0 && slot == 0) return Moved({0, end - start}, strand);
    return Moved({0, end - start, element * input.step, element * coefficients.step,
                  slot * output.step, slot * indices.step},
                 strand);
  }

  // A part of strand 0, moved to another.
  UPSWEEP_INLINE Line Moved(Line line, int64_t strand) const {
    line.id = strand;
    strand_extents.Unravel(strand, [&](int axis, int64_t coordinate) {
      line.input += coordinate * input.strides[axis];
      line.coefficients += coordinate * coefficients.strides[axis];
      line.output += coordinate * output.strides[axis];
      line.indices += coordinate * indices.strides[axis];
    });
    return line;
  }

  // Only without offsets.
  UPSWEEP_INLINE Line LocateStrand(int64_t strand) const {
    return LocatePart(strand, 0, length, 0);
  }

  UPSWEEP_INLINE Line Locate(int64_t strand, int64_t segment) const {
    Line line = LocatePart(strand, SegmentStart(segment), SegmentStart(segment + 1), segment);
    if (segments != 1) line.id += (Quotient(strand, inner) * (segments - 1) + segment) * inner;
    return line;
  }

  UPSWEEP_INLINE Line LineWithId(int64_t id) const {
    if (segments == 1) return LocateStrand(id);
    const int64_t row = Quotient(id, inner);
    const int64_t outer = Quotient(row, segments);
    return Locate(id - (row - outer) * inner, row - outer * segments);
  }

  // The index of the element at a position.
  UPSWEEP_INLINE int64_t IndexAt(const Line& line, int64_t at) const {
    return first_index + (index_step < 0 ? line.length - 1 - at : at);
  }

  // Whether nothing depends on the results but each line's last.
  UPSWEEP_INLINE bool NeedsOnlyEnds() const {
    return output.data == nullptr && overflow == nullptr;
  }

  // How many of a line's results have a slot.
  UPSWEEP_INLINE int64_t StoredResults(const Line& line) const {
    return line.length + extra - shift;
  }

  // Notes that the result at a position does not fit, unless nobody is given that result.
  UPSWEEP_INLINE void ReportOverflow(const Line& line, int64_t at) const {
    if (overflow == nullptr || (at >= StoredResults(line) && totals.data == nullptr)) return;
    AtomicLower(overflow, static_cast<uint64_t>(line.id) * (length + 1) + (at + 1));
  }
};

// The carry of a line that has had no elements.
template <class Op>
UPSWEEP_INLINE Carry<Op> FreshCarry(const Op& op, const ScanPlan& plan, int64_t line) {
  const bool seeded = plan.init.data != nullptr;
  typename Op::State start = op.Identity();
  if (seeded) {
    start =
        op.Seed(LoadAs<typename Op::Value>(plan.init.data, plan.init.dtype, line * plan.init.step));
  }
  Carry<Op> carry = Carry<Op>::After(op, start);
  if constexpr (HasEmpty<Op>) carry.running = seeded ? start : op.Empty();
  if constexpr (Checks<Op>) carry.overflowed = !op.Fits(start);
  return carry;
}

// The carry that a line enters this call with.
template <class Op>
UPSWEEP_INLINE Carry<Op> InitialCarry(const Op& op, const ScanPlan& plan, int64_t line) {
  if (plan.carry_in != nullptr) return static_cast<const Carry<Op>*>(plan.carry_in)[line];
  return FreshCarry(op, plan, line);
}

// Writes the initial value, if the line has a slot for it.
template <class Op>
UPSWEEP_INLINE void BeginLine(const Op& op, const ScanPlan& plan, const Line& line,
                              const Carry<Op>& carry) {
  if (plan.shift == 0 || line.length + plan.extra == 0) return;
  if (carry.overflowed) plan.ReportOverflow(line, -1);
  if (plan.output.data != nullptr) {
    StoreAs(plan.output.data, plan.output.dtype, line.output, op.Finish(carry.running));
  }
  if constexpr (Indexes<Op>) {
    if (plan.indices.data != nullptr) {
      static_cast<int64_t*>(plan.indices.data)[line.indices] = op.Index(carry.running);
    }
  }
}

// Needs `carry.overflowed` to be about the last result.
template <class Op>
UPSWEEP_INLINE void WriteTotal(const Op& op, const ScanPlan& plan, const Line& line,
                               const Carry<Op>& carry) {
  if (plan.totals.data == nullptr) return;
  if (carry.overflowed) plan.ReportOverflow(line, line.length - 1);
  StoreAs(plan.totals.data, plan.totals.dtype, line.id, op.Finish(carry.running));
}

// Writes the total and the carry.
template <class Op>
UPSWEEP_INLINE void EndLine(const Op& op, const ScanPlan& plan, const Line& line,
                            const Carry<Op>& carry) {
  WriteTotal(op, plan, line, carry);
  if (plan.carry_out != nullptr) static_cast<Carry<Op>*>(plan.carry_out)[line.id] = carry;
}

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_PLAN_H_
