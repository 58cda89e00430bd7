// What a scan should give, worked out one element after another in exact arithmetic. It shares no
// code with the library's operators or traversals.

#ifndef UPSWEEP_TESTS_KERNELS_SCAN_REFERENCE_H_
#define UPSWEEP_TESTS_KERNELS_SCAN_REFERENCE_H_

#include <gtest/gtest.h>

#include <optional>
#include <utility>
#include <vector>

#include "tests/kernels/scan_case.h"

namespace upsweep::kernels::test {

struct Expected {
  Number value;
  // The error that docs/numerics.md allows. With none, the result is `value`, rounded to nearest.
  Number tolerance = 0;
  int64_t index = -1;
};

struct ScanReference {
  std::vector<Expected> output;
  std::vector<Expected> totals;
  std::optional<std::pair<int64_t, int64_t>> overflow;
};

ScanReference ReferenceFor(const ScanCase& scan);

// Compares each element of the tensor, which may be shorter than `expected`.
testing::AssertionResult Agrees(const Tensor& actual, const std::vector<Expected>& expected);
testing::AssertionResult Agrees(const ScanResult& actual, const ScanReference& reference);

}  // namespace upsweep::kernels::test

#endif  // UPSWEEP_TESTS_KERNELS_SCAN_REFERENCE_H_
