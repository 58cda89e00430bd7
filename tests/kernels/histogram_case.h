// A histogram as a value, and a way to run it anywhere.

#ifndef UPSWEEP_TESTS_KERNELS_HISTOGRAM_CASE_H_
#define UPSWEEP_TESTS_KERNELS_HISTOGRAM_CASE_H_

#include <optional>
#include <vector>

#include "tests/kernels/backends.h"
#include "upsweep/kernels/histogram.h"

namespace upsweep::kernels::test {

struct TargetCase {
  Bins bins = Bins::Even(10);
  // If there are any, they replace `bins`.
  std::vector<double> edges;
  std::optional<int64_t> channel;
};

struct HistogramCase {
  Tensor input;
  std::vector<TargetCase> targets;
  HistogramOptions options;
  std::optional<Tensor> weights;
};

struct HistogramResult {
  Tensor edges;
  Tensor counts;
  Tensor outliers;
  Tensor weight_sums;
  std::optional<int64_t> collapsed_row;

  bool operator==(const HistogramResult&) const = default;
};

// One for each target.
std::vector<HistogramResult> RunHistogram(const HistogramCase& histogram,
                                          const Environment& environment,
                                          const Placement& input = {},
                                          const Placement& weights = {});

}  // namespace upsweep::kernels::test

#endif  // UPSWEEP_TESTS_KERNELS_HISTOGRAM_CASE_H_
