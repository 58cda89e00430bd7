// The products that a scan's gradient has beside its own, reverse scan.

#ifndef UPSWEEP_KERNELS_TERM_TERM_H_
#define UPSWEEP_KERNELS_TERM_TERM_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "upsweep/kernels/environment.h"
#include "upsweep/kernels/tensor.h"

namespace upsweep::kernels {

struct TermOptions {
  // The factor is read this many positions on along the axis: -1, 0 or 1. Past the end it is
  // `fill`.
  int axis = -1;
  int lag = 0;
  double fill = 0;
};

// All are row-major and have one shape. The output is a float, and overlaps none of the others.
struct TermOperands {
  ConstView factor;
  // By default 1.
  std::optional<ConstView> scale;
  // If set, the factor is exp(exponent - factor) instead, and 0 where the exponent is -inf.
  std::optional<ConstView> exponent;
  MutableView output;
};

// scale x factor in f64, rounded once more to the output's type. Where the factor is 0, so is the
// result, even for an infinite scale.
absl::Status Term(const TermOptions& options, const TermOperands& operands,
                  const Environment& environment);

// Of a recurrence without `init`, on whole lines.
struct GradientOperands {
  // Of the results, with any strides.
  ConstView gradient;
  ConstView coefficients;
  // These three are row-major and of one type, and overlap nothing.
  ConstView results;
  MutableView for_input;
  MutableView for_coefficients;
};

// A lagged scan against the recurrence's direction, and the Term of that and each earlier result.
// A GPU does both in one pass.
absl::Status RecurrenceGradients(int axis, bool reverse, const GradientOperands& operands,
                                 const Environment& environment);

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_TERM_TERM_H_
