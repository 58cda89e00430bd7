// Each function on a batch, in f64 or in exact integers.

#ifndef UPSWEEP_KERNELS_ELEMENTWISE_WORK_H_
#define UPSWEEP_KERNELS_ELEMENTWISE_WORK_H_

#include <cmath>
#include <cstdint>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/elementwise/elementwise.h"
#include "upsweep/kernels/layout.h"
#include "upsweep/kernels/scan/operators/config.h"

namespace upsweep::kernels {

struct ElementwisePlan {
  template <class Batch, class Value>
  UPSWEEP_INLINE void Load(const Batch& batch, const Operand& operand, Value* values) const {
    const auto offset_of = [&](int64_t item) {
      int64_t offset = 0;
      extents.Unravel(item, [&](int axis, int64_t at) { offset += at * operand.strides[axis]; });
      return offset;
    };
    const int64_t run = extents.of[extents.rank - 1];
    const bool in_one_run = extents.rank == 1 || batch.first - Quotient(batch.first, run) * run +
                                                         int64_t{batch.count - 1} * Batch::kStep <
                                                     run;
    const int64_t start = offset_of(batch.first);
    if constexpr (Batch::kStep == 1) {
      if (in_one_run && operand.step == 1) {
        return LoadBatch(
            batch, operand.data, operand.dtype,
            [start](int i, int64_t /*item*/) { return start + i; }, values);
      }
    }
    int64_t offsets[Batch::kSize];
    if (in_one_run) {
      batch.ForEach(
          [&](int i, int64_t item) { offsets[i] = start + (item - batch.first) * operand.step; });
    } else {
      batch.ForEach([&](int i, int64_t item) { offsets[i] = offset_of(item); });
    }
    LoadBatch(
        batch, operand.data, operand.dtype, [&](int i, int64_t /*item*/) { return offsets[i]; },
        values);
  }

  // Leaves the chosen values in `x`.
  template <class Batch, class Value>
  UPSWEEP_INLINE void LoadAll(const Batch& batch, Value* x, Value* y) const {
    Load(batch, input, x);
    if (other.data == nullptr) {
      batch.ForEach([&](int i, int64_t) { y[i] = {}; });
    } else {
      Load(batch, other, y);
    }
    if (function != Function::kWhere) return;
    uint64_t flags[Batch::kSize];
    Load(batch, condition, flags);
    batch.ForEach([&](int i, int64_t) { x[i] = flags[i] != 0 ? x[i] : y[i]; });
  }

  template <class Value>
  UPSWEEP_INLINE uint64_t Compare(Value x, Value y) const {
    return (outcomes >> (x < y ? 0 : x == y ? 1 : x > y ? 2 : 3)) & 1;
  }

  // `fits(i)` is asked of each item.
  template <class Batch, class Fits>
  UPSWEEP_INLINE void Check(const Batch& batch, const Fits& fits) const {
    uint64_t first = kNoFlaw;
    batch.ForEach([&](int i, int64_t item) {
      if (!fits(i)) first = Min<uint64_t>(first, first_position + item);
    });
    if (first != kNoFlaw && flaw != nullptr) AtomicLower(flaw, first);
  }

  Function function;
  // For a comparison, a bit for each of less, equal, greater and unordered: whether it is true.
  uint32_t outcomes;
  Extents extents;
  Operand input;
  Operand other;
  Operand condition;
  void* output;
  DType dtype;
  IntegerRange range;  // of an output that is no float
  uint64_t* flaw;
  int64_t first_position;
};

// f64 has more than twice the digits of a narrower float, so rounding to it first changes nothing.
// Real may be float if that is the output's type, and holds the operands.
template <class Real>
struct FloatWork : ElementwisePlan {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    Real x[Batch::kSize];
    Real y[Batch::kSize];
    LoadAll(batch, x, y);
    if (sizeof(Real) == 4 || IsFloat(dtype)) {
      if (function == Function::kAdd) batch.ForEach([&](int i, int64_t) { x[i] += y[i]; });
      if (function == Function::kSubtract) batch.ForEach([&](int i, int64_t) { x[i] -= y[i]; });
      if (function == Function::kMultiply) batch.ForEach([&](int i, int64_t) { x[i] *= y[i]; });
      if (function == Function::kDivide) batch.ForEach([&](int i, int64_t) { x[i] /= y[i]; });
      if (function == Function::kNegate) batch.ForEach([&](int i, int64_t) { x[i] = -x[i]; });
      return StoreBatch(batch, output, sizeof(Real) == 4 ? DType::kF32 : dtype, InOrder(), x);
    }
    uint64_t bits[Batch::kSize];
    if (dtype == DType::kBool) {
      batch.ForEach([&](int i, int64_t) { bits[i] = Compare(x[i], y[i]); });
    } else {
      // Both ends are exact, as they are powers of two or 0.
      const auto low = static_cast<double>(range.lowest);
      const double end = 2 * static_cast<double>((range.highest >> 1) + 1);
      Check(batch, [&](int i) {
        const double whole = trunc(x[i]);
        const bool fits = whole >= low && whole < end;
        const auto magnitude = static_cast<uint64_t>(fits ? fabs(whole) : 0);
        bits[i] = whole < 0 ? 0 - magnitude : magnitude;
        return fits;
      });
    }
    StoreBatch(batch, output, dtype, InOrder(), bits);
  }
};

struct IntegerWork : ElementwisePlan {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    uint64_t x[Batch::kSize];
    uint64_t y[Batch::kSize];
    LoadAll(batch, x, y);
    if (IsFloat(dtype)) {
      double values[Batch::kSize];
      batch.ForEach([&](int i, int64_t) { values[i] = ToBeRounded(x[i]); });
      return StoreBatch(batch, output, dtype, InOrder(), values);
    }
    const auto exactly = [&](const auto& compute) {
      Check(batch, [&](int i) {
        const Int128 result = compute(of_input.Exact(x[i]), of_other.Exact(y[i]));
        x[i] = static_cast<uint64_t>(result);
        return range.Contains(result);
      });
    };
    if (outcomes != 0) {
      batch.ForEach(
          [&](int i, int64_t) { x[i] = Compare(of_input.Exact(x[i]), of_other.Exact(y[i])); });
    }
    if (function == Function::kAdd) exactly([](Int128 a, Int128 b) { return a + b; });
    if (function == Function::kSubtract) exactly([](Int128 a, Int128 b) { return a - b; });
    if (function == Function::kNegate) exactly([](Int128 a, Int128) { return -a; });
    if (function == Function::kCast) exactly([](Int128 a, Int128) { return a; });
    // Only two u64 can pass 2^127, and the product then reads as negative, which does not fit
    // either.
    if (function == Function::kMultiply) {
      exactly([](Int128 a, Int128 b) {
        return static_cast<Int128>(static_cast<Uint128>(a) * static_cast<Uint128>(b));
      });
    }
    if (function == Function::kAnd) batch.ForEach([&](int i, int64_t) { x[i] &= y[i]; });
    if (function == Function::kOr) batch.ForEach([&](int i, int64_t) { x[i] |= y[i]; });
    if (function == Function::kNot) batch.ForEach([&](int i, int64_t) { x[i] = ~x[i]; });
    StoreBatch(batch, output, dtype, InOrder(), x);
  }

  // An f64 that rounds to the output's type as the integer itself does.
  UPSWEEP_INLINE double ToBeRounded(uint64_t bits) const {
    const bool negative = of_input.IsNegative(bits);
    uint64_t magnitude = negative ? 0 - bits : bits;
    if (dtype != DType::kF64 && (magnitude >> 53) != 0) {
      magnitude = (magnitude & ~uint64_t{0x7ff}) | ((magnitude & 0x7ff) != 0 ? 0x800 : 0);
    }
    return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
  }

  Signedness of_input;
  Signedness of_other;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_ELEMENTWISE_WORK_H_
