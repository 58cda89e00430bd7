// A scan as a value, and a way to run it anywhere.

#ifndef UPSWEEP_TESTS_KERNELS_SCAN_CASE_H_
#define UPSWEEP_TESTS_KERNELS_SCAN_CASE_H_

#include <gtest/gtest.h>

#include <optional>
#include <ostream>
#include <utility>
#include <vector>

#include "tests/kernels/backends.h"
#include "tests/kernels/tensors.h"
#include "upsweep/kernels/scan.h"

namespace upsweep::kernels::test {

struct ScanCase {
  Operator op;
  Tensor input;
  ScanOptions options;
  std::optional<DType> dtype;
  std::optional<Tensor> coefficients;
  std::optional<Tensor> init;
  std::vector<int64_t> offsets;
  bool output = true;
  bool indices = false;
  bool totals = false;

  DType result_type() const { return dtype.value_or(DefaultOutputType(op, input.dtype)); }
  ScanShapes shapes() const;
};

std::ostream& operator<<(std::ostream& out, const ScanCase& scan);

// A tensor that was not asked for is empty.
struct ScanResult {
  Tensor output;
  Tensor indices;
  Tensor totals;
  // The line and the position.
  std::optional<std::pair<int64_t, int64_t>> overflow;
};

// Names the first element that differs.
testing::AssertionResult SameBits(const Tensor& actual, const Tensor& expected);
testing::AssertionResult SameBits(const ScanResult& actual, const ScanResult& expected);

struct ScanPlacements {
  Placement input;
  Placement coefficients;
  Placement output;
  Placement indices;
  // The output is then the input, and must have its type and shape.
  bool in_place = false;
  bool dry_run = false;
};

ScanResult RunScan(const ScanCase& scan, const Environment& environment,
                   const ScanPlacements& placements = {}, const ScanPiece& piece = {});

// The operator with what it requires and can give: a coefficient, indices.
ScanCase PlainScan(Operator op, Tensor input);

// Any operator, types and options that go together, on a tensor of this shape. A ragged one gets
// random offsets unless it is given some.
ScanCase RandomScan(Random& random, const Shape& shape, int axis, bool ragged,
                    std::vector<int64_t> offsets = {});

// Mostly near the sizes where a traversal changes its ways.
int64_t RandomLength(Random& random, int64_t at_most);

}  // namespace upsweep::kernels::test

#endif  // UPSWEEP_TESTS_KERNELS_SCAN_CASE_H_
