#include "tests/kernels/scan_case.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/kernels/metered.h"

namespace upsweep::kernels::test {
namespace {

std::vector<int64_t> RandomOffsets(Random& random, int64_t length) {
  const int64_t longest = random.Pick<int64_t>({3, 20, 70, 600, 3000, length, length});
  std::vector<int64_t> offsets = {0};
  while (offsets.back() < length || random.OneIn(3)) {
    const int64_t step = random.OneIn(8) ? 0 : RandomLength(random, std::max<int64_t>(longest, 1));
    offsets.push_back(std::min(length, offsets.back() + step));
  }
  return offsets;
}

DType RandomResultType(Random& random, Operator op, DType input) {
  if (random.OneIn(2) && CheckOutputType(op, input, input).ok()) return input;
  while (true) {
    const DType dtype = random.OneIn(2) ? DefaultOutputType(op, input) : random.AnyType();
    if (CheckOutputType(op, input, dtype).ok()) return dtype;
  }
}

void AddCoefficients(Random& random, ScanCase& scan) {
  if (random.OneIn(2)) {
    scan.options.coefficient = random.Pick({0.999, -0.75, 1.0, 0.0});
    return;
  }
  Shape shape = scan.input.shape;
  for (int64_t& extent : shape) extent = random.OneIn(5) ? 1 : extent;
  if (!shape.empty() && random.OneIn(5)) shape.erase(shape.begin());
  const DType dtype =
      IsFloat(scan.input.dtype) && !random.OneIn(4) ? scan.input.dtype : DType::kF64;
  scan.coefficients = Tensor::Generate(
      dtype, shape, [&](int64_t) { return (random.OneIn(9) ? -1 : 1) * random.Uniform(0.99, 1); });
  if (scan.coefficients->size() > 0 && random.OneIn(4)) {
    scan.coefficients->Set(random.Int(0, scan.coefficients->size() - 1), kNotANumber);
  }
}

void AddSpecialValues(Random& random, ScanCase& scan) {
  // An infinite step of a recurrence has no exact value to compare with.
  const Number infinity = scan.op == Operator::kRecurrence ? 1 : kInf;
  for (int64_t left = random.Int(1, 6); left > 0 && scan.input.size() > 0; --left) {
    const int64_t at = random.OneIn(4) ? 0 : random.Int(0, scan.input.size() - 1);
    scan.input.Set(at, random.Pick({kNotANumber, kNotANumber, infinity, -infinity, 0.0L, -0.0L}));
  }
}

}  // namespace

ScanShapes ScanCase::shapes() const {
  absl::StatusOr<ScanShapes> found = ShapesOf(input.shape, options, std::ssize(offsets));
  Require(found.status());
  return *std::move(found);
}

std::ostream& operator<<(std::ostream& out, const ScanCase& scan) {
  const auto flag = [](bool set, const char* name) { return set ? name : ""; };
  out << TraitsOf(scan.op).name << " to " << Name(scan.result_type()) << ", axis "
      << scan.options.axis << flag(scan.options.exclusive, " exclusive")
      << flag(scan.options.reverse, " reverse")
      << flag(scan.options.include_initial, " include_initial")
      << flag(scan.options.skip_nan, " skip_nan") << flag(scan.options.wrap, " wrap")
      << flag(scan.indices, " indices") << flag(scan.totals, " totals")
      << flag(!scan.output, " only") << ", " << scan.offsets.size() << " offsets, of "
      << scan.input;
  if (scan.init) out << ", init " << *scan.init;
  if (scan.coefficients) out << ", coefficients " << *scan.coefficients;
  return out;
}

testing::AssertionResult SameBits(const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return testing::AssertionSuccess();
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) {
    return testing::AssertionFailure() << actual << " is not like " << expected;
  }
  const int64_t at =
      (std::ranges::mismatch(actual.bytes, expected.bytes).in1 - actual.bytes.begin()) /
      SizeOf(actual.dtype);
  return testing::AssertionFailure()
         << "element " << at << " is " << actual[at] << ", not " << expected[at];
}

testing::AssertionResult SameBits(const ScanResult& actual, const ScanResult& expected) {
  if (auto same = SameBits(actual.output, expected.output); !same) return same << " in the output";
  if (auto same = SameBits(actual.indices, expected.indices); !same)
    return same << " in the indices";
  if (auto same = SameBits(actual.totals, expected.totals); !same) return same << " in the totals";
  if (actual.overflow == expected.overflow) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "the overflow is " << testing::PrintToString(actual.overflow) << ", not "
         << testing::PrintToString(expected.overflow);
}

ScanResult RunScan(const ScanCase& scan, const Environment& environment,
                   const ScanPlacements& placements, const ScanPiece& piece) {
  const ScanShapes shapes = scan.shapes();
  const Placed input(scan.input, environment, placements.input);
  const Placed overflow(DType::kU64, {}, environment);
  ScanOperands operands{.input = input.view(),
                        .overflow = overflow.data<uint64_t>(),
                        .dry_run = placements.dry_run,
                        .piece = piece};
  std::optional<Placed> coefficients, init, offsets, output, indices, totals;
  if (scan.coefficients) {
    operands.coefficients =
        coefficients.emplace(*scan.coefficients, environment, placements.coefficients).view();
  }
  if (scan.init) operands.init = init.emplace(*scan.init, environment).view();
  if (!scan.offsets.empty()) {
    offsets.emplace(Tensor::Of(DType::kI64, {scan.offsets.begin(), scan.offsets.end()}),
                    environment);
    operands.offsets = {offsets->data<int64_t>(), scan.offsets.size()};
  }
  if (placements.in_place) {
    operands.output = input.view();
  } else if (scan.output) {
    operands.output =
        output.emplace(scan.result_type(), shapes.output, environment, placements.output).view();
  }
  if (scan.indices) {
    operands.indices =
        indices.emplace(DType::kI64, shapes.output, environment, placements.indices).view();
  }
  if (scan.totals) {
    operands.totals = totals.emplace(scan.result_type(), shapes.totals, environment).view();
  }
  Metered metered(environment);
  Environment watched = environment;
  watched.memory = &metered;
  Require(Scan(scan.op, scan.options, operands, watched));
  // In place, it may also copy the input.
  if (!placements.in_place) EXPECT_LE(metered.peak(), ScanScratchBytes(shapes)) << scan;

  ScanResult result;
  if (scan.output) result.output = placements.in_place ? input.Fetch() : output->Fetch();
  if (indices) result.indices = indices->Fetch();
  if (totals) result.totals = totals->Fetch();
  if (const auto found = FindOverflow(static_cast<uint64_t>(overflow.Fetch()[0]), shapes)) {
    result.overflow = {found->line, found->position};
  }
  return result;
}

ScanCase PlainScan(Operator op, Tensor input) {
  ScanCase scan{.op = op, .input = std::move(input), .indices = TraitsOf(op).has_indices};
  if (TraitsOf(op).takes_coefficient) scan.options.coefficient = 0.9995;
  if (TraitsOf(op).takes_alpha) scan.options.alpha = 0.0005;
  return scan;
}

ScanCase RandomScan(Random& random, const Shape& shape, int axis, bool ragged,
                    std::vector<int64_t> offsets) {
  const Operator op = kOperators[random.Int(0, kOperators.size() - 1)].op;
  // The types with kernels of their own come up more often.
  const DType dtype =
      random.OneIn(2)
          ? random.AnyType()
          : random.Pick({DType::kF32, DType::kF32, DType::kBF16, DType::kI32, DType::kF64});
  ScanCase scan{.op = op,
                .input = !IsFloat(dtype) && op <= Operator::kMax && random.OneIn(8)
                             ? random.AnyBits(dtype, shape)
                             : random.InputFor(op, dtype, shape),
                .options = {.axis = axis,
                            .exclusive = random.OneIn(3),
                            .reverse = random.OneIn(3),
                            .skip_nan = random.OneIn(3),
                            .wrap = random.OneIn(4)},
                .dtype = RandomResultType(random, op, dtype),
                .totals = random.OneIn(2)};
  // Such a product would pass the reference's range.
  if (op == Operator::kProd && IsFloat(*scan.dtype)) scan.input = random.InputFor(op, dtype, shape);
  scan.options.include_initial = !scan.options.exclusive && random.OneIn(5);
  scan.output = !scan.totals || !random.OneIn(5);
  scan.indices = TraitsOf(op).has_indices && scan.output && !random.OneIn(3);
  scan.offsets = std::move(offsets);
  if (ragged && scan.offsets.empty()) scan.offsets = RandomOffsets(random, scan.shapes().length);
  if (TraitsOf(op).takes_coefficient) AddCoefficients(random, scan);
  if (TraitsOf(op).takes_alpha) scan.options.alpha = random.Pick({1e-4, 0.1, 0.5, 1.0});
  scan.options.adjust = TraitsOf(op).takes_alpha && random.OneIn(2);
  if (IsFloat(dtype) && random.OneIn(3)) AddSpecialValues(random, scan);
  if (random.OneIn(3)) {
    const DType type = AccumulatorType(op, dtype, *scan.dtype);
    scan.init =
        Tensor::Generate(type, random.OneIn(2) ? Shape{} : scan.shapes().totals, [&](int64_t) {
          return IsFloat(type) ? random.Uniform(-3, 3)
                               : random.Int(IsUnsigned(type) ? 0 : -150, 150);
        });
  }
  return scan;
}

int64_t RandomLength(Random& random, int64_t at_most) {
  const int64_t unit = random.Pick({1, 8, 32, 256, 1024, 8192, 8192});
  const int64_t near = unit * random.Int(1, 4) + random.Pick({-1, 0, 0, 1});
  return random.OneIn(3) || near > at_most ? random.Int(1, at_most) : near;
}

}  // namespace upsweep::kernels::test
