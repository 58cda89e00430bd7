#ifndef UPSWEEP_KERNELS_TERM_WORK_H_
#define UPSWEEP_KERNELS_TERM_WORK_H_

#include <cstdint>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/layout.h"
#include "upsweep/kernels/math/exp_sum.h"
#include "upsweep/kernels/math/scaled.h"

namespace upsweep::kernels {

// Within an ULP or two, from IEEE operations alone.
UPSWEEP_INLINE double PortableExp(double x) {
  const double near = Clamp(IsNan(x) ? 0 : x, -800.0, 800.0);
  const double twos = rint(near * kLog2E);
  const double rest = fma(-twos, kLn2Remainder, fma(-twos, kLn2, near));
  return IsNan(x) ? x : Scaled{ExpSeries<13, 14>(rest), static_cast<int32_t>(twos)}.ToDouble();
}

struct TermWork {
  struct Elements {
    const void* data;  // or null
    DType dtype;
  };

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    double values[Batch::kSize];
    const int64_t first = batch.first + distance;
    if (first >= 0 && first + (batch.count - 1) * Batch::kStep < size) {
      LoadBatch(
          batch, factor.data, factor.dtype,
          [&](int i, int64_t /*item*/) { return first + i * Batch::kStep; }, values);
    } else {
      LoadBatch(
          batch, factor.data, factor.dtype,
          [&](int /*i*/, int64_t item) { return Clamp<int64_t>(item + distance, 0, size - 1); },
          values);
    }
    if (distance != 0) {
      // A slab's elements come round again after `period`.
      const auto in_slab = [&](int64_t at) { return at - Quotient(at, period) * period; };
      const int64_t step = Batch::kStep < period ? Batch::kStep : in_slab(Batch::kStep);
      int64_t at = in_slab(batch.first);
      batch.ForEach([&](int i, int64_t) {
        if (static_cast<uint64_t>(at + distance) >= static_cast<uint64_t>(period)) values[i] = fill;
        at += at + step < period ? step : step - period;
      });
    }
    double others[Batch::kSize];
    if (exponent.data != nullptr) {
      LoadBatch(batch, exponent.data, exponent.dtype, InOrder(), others);
      batch.ForEach([&](int i, int64_t) {
        values[i] = others[i] == -kInfinity ? 0 : PortableExp(others[i] - values[i]);
      });
    }
    if (scale.data != nullptr) {
      LoadBatch(batch, scale.data, scale.dtype, InOrder(), others);
      batch.ForEach(
          [&](int i, int64_t) { values[i] = values[i] == 0 ? 0 : others[i] * values[i]; });
    }
    StoreBatch(batch, output, output_type, InOrder(), values);
  }

  Elements factor;
  Elements scale;
  Elements exponent;
  void* output;
  DType output_type;
  // In elements: the tensor, a slab, and the lag.
  int64_t size;
  int64_t period;
  int64_t distance;
  double fill;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_TERM_WORK_H_
