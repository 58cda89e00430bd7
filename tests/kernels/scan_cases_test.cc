// Inputs that scan libraries are known to get wrong, and the edges of our own promises.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/kernels/scan_reference.h"
#include "upsweep/kernels/math/exp_sum.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels::test {
namespace {

using enum DType;
using enum Operator;
using testing::HasSubstr;

constexpr Number kNaN = kNotANumber;

class ScanCases : public BackendTest {
 protected:
  static ScanResult Run(const ScanCase& scan) { return RunScan(scan, environment()); }
  static Tensor Output(Operator op, DType dtype, const Numbers& values) {
    return Run(PlainScan(op, Tensor::Of(dtype, values))).output;
  }
  static void ExpectAgreement(const ScanCase& scan) {
    EXPECT_TRUE(Agrees(Run(scan), ReferenceFor(scan))) << scan;
  }
};

TEST_P(ScanCases, NarrowFloatsAccumulateWide) {
  EXPECT_EQ(Output(kSum, kF16, {2048, 1, 1, 1})[3], 2052);
  EXPECT_EQ(Output(kSum, kBF16, {256, 1, 1, 1})[3], 260);
}

TEST_P(ScanCases, AHundredRunsGiveOneResult) {
  const ScanCase scan{
      kSum, Tensor::Generate(kF32, {1 << 20}, [](int64_t i) { return 1.0L / (1 + i % 97); })};
  const ScanResult first = Run(scan);
  ASSERT_TRUE(Agrees(first, ReferenceFor(scan)));
  for (int run = 1; run < 100; ++run) ASSERT_TRUE(SameBits(Run(scan), first));
}

TEST_P(ScanCases, ASumDoesNotStepDown) {
  EXPECT_EQ(Output(kSum, kF32, {0x1p24, 1, 1, 0}),
            Tensor::Of(kF32, {0x1p24, 0x1p24, 0x1p24 + 2, 0x1p24 + 2}));
}

// Outputs never decrease, and stay equal after the operator's zero.
testing::AssertionResult IsMonotone(const Tensor& input, const Tensor& output, Number zero) {
  for (int64_t i = 1; i < input.size(); ++i) {
    if (input[i] == zero ? output[i] != output[i - 1] : !(output[i] >= output[i - 1])) {
      return testing::AssertionFailure()
             << output[i - 1] << " is followed at " << i << " by " << output[i];
    }
  }
  return testing::AssertionSuccess();
}

TEST_P(ScanCases, SumsAndLogSumExpAreMonotoneAtEveryScale) {
  Random random(1);
  for (const DType dtype : {kBF16, kF32, kF64}) {
    for (const double centre :
         {0.0, -11.0, 700.0, -1e9, 0x1p29, -0x1p29, 6.2e15, -6.2e15, 0x1p55}) {
      // One large term, and then many that are near its last place.
      const double drop = random.Pick({0.0, 17.0, 36.0});
      const Tensor logs = Tensor::Generate(dtype, {20000}, [&](int64_t i) {
        return i == 0 ? centre : random.OneIn(4) ? -kInf : centre - drop + random.Uniform(-3, 3);
      });
      const ScanCase scan{kLogSumExp, logs};
      EXPECT_TRUE(IsMonotone(logs, Run(scan).output, -kInf)) << scan;
      ExpectAgreement({kLogSumExp, logs.Slice(0, 2000)});
      const Tensor terms = Tensor::Generate(dtype, logs.shape, [&](int64_t i) {
        return std::exp(std::min(logs[i] - logs[0], 9.0L));
      });
      EXPECT_TRUE(IsMonotone(terms, Run({kSum, terms}).output, 0)) << terms;
    }
  }
}

TEST_P(ScanCases, LogSumExpOfInfinities) {
  EXPECT_EQ(Output(kLogSumExp, kF32, {-kInf, -kInf, 0}), Tensor::Of(kF32, {-kInf, -kInf, 0}));
  EXPECT_EQ(Output(kLogSumExp, kF64, {kInf, kInf, 0, -kInf}), Tensor::Of(kF64, Numbers(4, kInf)));
}

TEST_P(ScanCases, LogSumExpStartsWithItsFirstInput) {
  EXPECT_EQ(Output(kLogSumExp, kF32, {1e-30}), Tensor::Of(kF32, {1e-30}));
  EXPECT_EQ(Output(kLogSumExp, kF64, {-0.0}), Tensor::Of(kF64, {-0.0}));
}

TEST_P(ScanCases, LogSumExpKeepsTermsThatAnF64SumWouldLose) {
  Numbers values(9000, -36.8L);
  values[0] = 0;
  ExpectAgreement({kLogSumExp, Tensor::Of(kF64, values)});
}

TEST_P(ScanCases, LogSumExpKeepsASmallTailAboveZero) {
  for (const Number x : {-2, -6, -11, -18}) {
    const Number exact = std::log1p(std::exp(x));
    EXPECT_LE(std::abs(Output(kLogSumExp, kF32, {0, x})[1] - exact), Ulp(kF32, exact)) << x;
  }
}

// A GPU aligns such sums by whole words and by bits.
TEST_P(ScanCases, LogSumExpAddsSumsOfAnySpread) {
  Random random(3);
  for (const Number step : {0.3L, 9.0L, 23.0L, 45.0L, 70.0L, 1e8L}) {
    for (const int64_t run : {1, kLeafSize, kGroupSize, kTileSize}) {
      Number level = 0;
      const ScanCase scan{kLogSumExp, Tensor::Generate(kF64, {2 * kTileSize + 99}, [&](int64_t i) {
                            if (i % run == 0) level = step * random.Int(-2, 2);
                            return level + random.Uniform(-1, 1);
                          })};
      const ScanResult result = Run(scan);
      ASSERT_TRUE(SameBits(result, RunScan(scan, {}))) << step << " " << run;
      if (run != kGroupSize) continue;
      ASSERT_TRUE(Agrees(result, ReferenceFor(scan))) << step;
    }
  }
}

TEST(CoarseLog, IsCloseAndNeverStepsDown) {
  Random random(4);
  for (int i = 0; i < 200'000; ++i) {
    // Beside one of the points where the cut argument changes.
    const auto digits = static_cast<double>(random.Int(int64_t{1} << 32, (int64_t{1} << 33) - 1));
    const double m = 1 + std::ldexp(digits, -33 - (i % 2) * (i % 37));
    ASSERT_LE(std::abs(CoarseLog(m) - std::log(Number{m})), 0x1p-29L) << m;
    ASSERT_LE(CoarseLog(std::nextafter(m, 0.0)), CoarseLog(m)) << m;
  }
  EXPECT_EQ(CoarseLog(1), 0);
  EXPECT_LE(CoarseLog(std::nextafter(2.0, 0.0)), kLn2);
}

TEST_P(ScanCases, LogSumExpHoldsOverTheWholeRange) {
  Random random(2);
  for (const DType dtype : {kF32, kF64}) {
    Tensor input = random.AnyBits(dtype, {3000, 3});
    for (int64_t row = 0; row < 3000; ++row) {
      if (row % 2 == 0) input.Set(3 * row, std::ldexp(random.Uniform(-2, 2), row / 2 % 64));
      input.Set(3 * row + 1, input[3 * row] + random.Uniform(-2, 2));
    }
    ExpectAgreement({kLogSumExp, input});
    const Number largest = LargestFinite(dtype);
    ExpectAgreement({kLogSumExp, Tensor::Of(dtype, {-largest, -largest, largest, largest})});
  }
}

TEST_P(ScanCases, NanIsNotLost) {
  EXPECT_EQ(Output(kLogSumExp, kF32, {0, kNaN}), Tensor::Of(kF32, {0, kNaN}));
  const ScanResult max = Run(PlainScan(kMax, Tensor::Of(kF32, {0, kNaN, 7})));
  EXPECT_EQ(max.output, Tensor::Of(kF32, {0, kNaN, kNaN}));
  EXPECT_EQ(max.indices.Values(), (Numbers{0, 1, 1}));
}

TEST_P(ScanCases, EveryNanComesOutAsTheCanonicalOne) {
  for (const OperatorTraits& traits : kOperators) {
    for (const DType dtype : {kF16, kBF16, kF32, kF64}) {
      Tensor all_ones = Tensor::Zeros(dtype, {1});
      std::ranges::fill(all_ones.bytes, 0xff);
      EXPECT_EQ(Run(PlainScan(traits.op, all_ones)).output, Tensor::Of(dtype, {kNaN}));
    }
  }
}

TEST_P(ScanCases, TheLaterElementWinsATie) {
  EXPECT_EQ(Run(PlainScan(kMax, Tensor::Of(kF32, {4, 4}))).indices.Values(), (Numbers{0, 1}));
  EXPECT_EQ(Output(kMax, kF32, {0.0, -0.0, 0.0}), Tensor::Of(kF32, {0.0, -0.0, 0.0}));
  EXPECT_EQ(Output(kMin, kF32, {-0.0, 0.0, -0.0}), Tensor::Of(kF32, {-0.0, 0.0, -0.0}));
  // So each zero is its own result, in a few leaves, in columns and across tiles.
  Random random(5);
  for (const Shape& shape : {Shape{70}, Shape{700, 3}, Shape{20'000}}) {
    for (int variant = 0; variant < 16; ++variant) {
      const Tensor zeros = Tensor::Generate((variant & 1) != 0 ? kF32 : kF64, shape,
                                            [&](int64_t) { return random.OneIn(2) ? 0.0 : -0.0; });
      const ScanCase scan{.op = (variant & 2) != 0 ? kMax : kMin,
                          .input = zeros,
                          .options = {.axis = 0, .skip_nan = (variant & 4) != 0},
                          .indices = (variant & 8) != 0};
      EXPECT_TRUE(SameBits(Run(scan).output, zeros)) << scan;
    }
  }
}

TEST_P(ScanCases, AnExtremumTellsAnInfinityFromSkippedNans) {
  for (const bool indices : {false, true}) {
    ScanCase scan{.op = kMax,
                  .input = Tensor::Of(kF32, {kNaN, -kInf, kNaN, 1}),
                  .init = Tensor::Of(kF64, {kNaN}),
                  .indices = indices};
    EXPECT_EQ(Run(scan).output, Tensor::Of(kF32, {kNaN, kNaN, kNaN, kNaN}));
    scan.options.skip_nan = true;
    EXPECT_EQ(Run(scan).output, Tensor::Of(kF32, {kNaN, -kInf, -kInf, 1}));
  }
}

TEST_P(ScanCases, AnIntegerExtremumTakesAnInitOutsideItsInputsRange) {
  Random random(2);
  for (const DType dtype : {kBool, kI8, kU16, kI32, kU32}) {
    for (const Operator op : {kMin, kMax}) {
      for (const Number init : {-0x1p40L, -0x1p31L - 1, -1.0L, 0.0L, 0x1p31L, 0x1p32L}) {
        ScanCase scan = PlainScan(op, random.InputFor(op, dtype, {3, 100}));
        scan.dtype = kI64;
        scan.indices = false;
        scan.init = Tensor::Of(kI64, {init}).Reshaped({});
        ExpectAgreement(scan);
      }
    }
  }
}

TEST_P(ScanCases, ASumKeepsMinusZeroButStartsFromPlusZero) {
  EXPECT_EQ(Run({kSum, Tensor::Of(kF32, {-0.0, -0.0}), {.include_initial = true}}).output,
            Tensor::Of(kF32, {0.0, -0.0, -0.0}));
}

TEST_P(ScanCases, TheAxisOfAnEmptyTensorIsChecked) {
  const MutableView empty{nullptr, kF32, {0}};
  const absl::Status status =
      Scan(kMax, {.axis = 5}, {.input = empty, .output = empty}, environment());
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_THAT(std::string(status.message()), HasSubstr("axis: 5"));
}

TEST_P(ScanCases, AVastNumberOfEmptyLinesTakesNoTime) {
  EXPECT_EQ(Run({kSum, Tensor::Zeros(kF32, {int64_t{1} << 50, 0})}).output.size(), 0);
}

TEST_P(ScanCases, IntegersArePromoted) {
  EXPECT_EQ(Output(kSum, kI32, {0x1p30, 0x1p30}), Tensor::Of(kI64, {0x1p30, 0x1p31}));
  EXPECT_EQ(Output(kSum, kBool, {1, 1}), Tensor::Of(kI64, {1, 2}));
  EXPECT_EQ(Output(kProd, kU8, {255, 255}), Tensor::Of(kU64, {255, 65025}));
}

TEST_P(ScanCases, NarrowResultsAreRoundedOnce) {
  EXPECT_EQ(Output(kSum, kBF16, {256, 1, 0x1p-20})[2], 258);
  // Each value of the type, the midpoint above it, and f64's neighbours of that.
  for (const DType dtype : {kF16, kBF16}) {
    Tensor every = Tensor::Zeros(dtype, {1 << 16});
    for (size_t i = 0; i < every.bytes.size(); ++i) every.bytes[i] = i % 2 == 0 ? i / 2 : i / 512;
    ExpectAgreement({.op = kMax, .input = every.Reshaped({1 << 16, 1}), .dtype = kF64});
    const Tensor near = Tensor::Generate(kF64, {4 << 16, 1}, [&](int64_t i) -> Number {
      const Number value = every[i / 4];
      if (i % 4 == 0 || !std::isfinite(value)) return value;
      const auto middle = static_cast<double>(value + std::copysign(Ulp(dtype, value), value) / 2);
      return std::nextafter(middle, middle * static_cast<double>(i % 4 - 1));
    });
    ExpectAgreement({.op = kMax, .input = near, .dtype = dtype});
  }
}

TEST_P(ScanCases, ACoefficientIsNotRoundedToTheInputsType) {
  const Tensor ones = Tensor::Of(kBF16, Numbers(5000, 1));
  const ScanResult result = Run({kRecurrence, ones, {.coefficient = 0.999}, kF32});
  EXPECT_NEAR(static_cast<double>(result.output[4999]), 993.28, 0.005);
}

TEST_P(ScanCases, RegroupingAProductDoesNotOverflow) {
  Numbers values(20001, 1e30);
  values[0] = 0;
  EXPECT_EQ(Output(kProd, kF32, values), Tensor::Of(kF32, Numbers(20001, 0)));
  // Down far past f64's range, through subnormal inputs, and back.
  std::fill(values.begin(), values.begin() + 9000, 0x1p-1070L);
  std::fill(values.begin() + 9000, values.begin() + 18630, 0x1p1000L);
  values.resize(18630);
  EXPECT_EQ(Output(kProd, kF64, values)[18629], 1);
}

TEST_P(ScanCases, RegroupingARecurrenceDoesNotOverflow) {
  Numbers values(20001, 0);
  values.back() = 1;
  const Tensor input = Tensor::Of(kF64, values);
  EXPECT_EQ(Run({kRecurrence, input, {.coefficient = 10}}).output, input);
  // A leaf's coefficients multiply to 2^1920, which is no f64, but the state stays in range.
  values.assign(66, 0);
  values[31] = 0x1p-1060L;
  ExpectAgreement({kRecurrence, Tensor::Of(kF64, values), {.coefficient = 0x1p60}});
}

TEST_P(ScanCases, AZeroCoefficientResetsARecurrenceWhateverFollows) {
  for (const DType dtype : {kF32, kF64}) {
    for (const int64_t zero : {31, 1055, 9215}) {
      const Tensor coefficients = Tensor::Generate(dtype, {20000}, [&](int64_t i) {
        return i < zero ? 1 : i == zero ? 0 : 1e30;
      });
      const Tensor input =
          Tensor::Generate(dtype, {20000}, [](int64_t i) { return i == 0 ? 1 : 0; });
      EXPECT_TRUE(
          SameBits(Run({.op = kRecurrence, .input = input, .coefficients = coefficients}).output,
                   Tensor::Generate(dtype, {20000}, [&](int64_t i) { return i < zero ? 1 : 0; })));
    }
  }
}

TEST_P(ScanCases, AnInfiniteCoefficientIsNotLostAmongSmallOnes) {
  Numbers coefficients(20000, 0.1);
  coefficients[9215] = kInf;
  const ScanResult result = Run({.op = kRecurrence,
                                 .input = Tensor::Of(kF64, Numbers(20000, 1)),
                                 .coefficients = Tensor::Of(kF64, coefficients)});
  EXPECT_EQ(result.output.Slice(9215, 20000), Tensor::Of(kF64, Numbers(20000 - 9215, kInf)));
}

TEST_P(ScanCases, ARecurrenceWithoutInitIgnoresItsFirstCoefficient) {
  for (const Number first : {kInf, kNaN}) {
    Numbers coefficients(70, 1);
    coefficients[0] = first;
    const ScanResult result = Run({.op = kRecurrence,
                                   .input = Tensor::Of(kF32, Numbers(70, 1)),
                                   .coefficients = Tensor::Of(kF32, coefficients)});
    EXPECT_EQ(result.output[0], 1);
    EXPECT_EQ(result.output[69], 70);
  }
}

TEST_P(ScanCases, AnInclusiveRecurrenceUsesInit) {
  ScanCase scan{.op = kRecurrence,
                .input = Tensor::Of(kF32, {1, 1}),
                .coefficients = Tensor::Of(kF32, {2, 3}),
                .init = Tensor::Of(kF64, {5})};
  EXPECT_EQ(Run(scan).output.Values(), (Numbers{11, 34}));
  scan.options.reverse = true;
  EXPECT_EQ(Run(scan).output.Values(), (Numbers{33, 16}));
}

TEST_P(ScanCases, AnOverflowIsReportedUnlessItWraps) {
  ScanCase scan{kSum, Tensor::Of(kI64, {0x1p62, 0x1p62})};
  EXPECT_EQ(Run(scan).overflow, std::pair(int64_t{0}, int64_t{1}));
  scan.options.wrap = true;
  EXPECT_TRUE(SameBits(Run(scan), {.output = Tensor::Of(kI64, {0x1p62, -0x1p63})}));
}

TEST_P(ScanCases, AnUnreturnedValueCannotOverflow) {
  ScanCase scan{kSum, Tensor::Of(kI64, {0x1p62, 0x1p62}), {.exclusive = true}};
  EXPECT_TRUE(SameBits(Run(scan), {.output = Tensor::Of(kI64, {0, 0x1p62})}));
  scan.totals = true;
  EXPECT_EQ(Run(scan).overflow, std::pair(int64_t{0}, int64_t{1}));
}

TEST_P(ScanCases, APartialAggregateMayOverflow) {
  Numbers values(70, 0);
  values[0] = -0x1p63;
  values[32] = values[33] = values[34] = 0x1p62;
  const ScanResult result = Run({kSum, Tensor::Of(kI64, values)});
  EXPECT_FALSE(result.overflow);
  EXPECT_EQ(result.output[69], 0x1p62);
}

TEST_P(ScanCases, IntegerLimitsAreExact) {
  const Numbers edges = {0,      1,       2,      -1,     -2,      127,        -128,
                         0x1p31, -0x1p31, 0x1p32, 0x1p62, -0x1p63, 0x1p63L - 1};
  for (const Operator op : {kSum, kProd, kMin}) {
    for (const DType input : {kI64, kU64}) {
      for (const DType output : {kI8, kI32, kU32, kI64, kU64}) {
        for (const Number x : edges) {
          // Lines are [x, y, -x], and each run goes on from the line after the last overflow.
          Tensor rest = Tensor::Generate(input, {std::ssize(edges), 3}, [&](int64_t i) {
            return i % 3 == 0 ? x : i % 3 == 1 ? edges[i / 3] : -x;
          });
          while (rest.size() > 0) {
            const ScanCase scan{.op = op, .input = rest, .dtype = output};
            const ScanReference reference = ReferenceFor(scan);
            ASSERT_TRUE(Agrees(Run(scan), reference)) << scan;
            const int64_t done = reference.overflow ? reference.overflow->first + 1 : rest.shape[0];
            rest = rest.Slice(3 * done, rest.size()).Reshaped({rest.shape[0] - done, 3});
          }
        }
      }
    }
  }
}

UPSWEEP_ON_EVERY_BACKEND(ScanCases);

}  // namespace
}  // namespace upsweep::kernels::test
