#include "upsweep/kernels/term/term.h"

#include <cfenv>
#include <cmath>

#include "tests/kernels/backends.h"
#include "tests/kernels/lines.h"
#include "tests/kernels/scan_case.h"

namespace upsweep::kernels::test {
namespace {

using TermTest = BackendTest;
UPSWEEP_ON_EVERY_BACKEND(TermTest);

TEST_P(TermTest, IsTheProductOfALaggedFactor) {
  for (int seed = 0; seed < Seeds(200); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Slabs slabs{random.Int(1, 4), RandomLength(random, 3000), random.Pick({1, 1, 3})};
    const Shape shape = {slabs.outer, slabs.length, slabs.inner};
    const auto draw = [&] {
      return Tensor::Generate(random.Pick({DType::kF64, DType::kF32, DType::kBF16, DType::kI16}),
                              shape, [&](int64_t) { return random.Int(-2400, 2400) / 8.0L; });
    };
    const Tensor factor = draw();
    const Tensor scale = draw();
    const Tensor exponent = draw();
    const bool scales = random.OneIn(2);
    const bool raises = random.OneIn(2);
    const TermOptions options{1, static_cast<int>(random.Int(-1, 1)), 3};
    const auto run = [&](const Environment& on) {
      const Placed a(factor, on);
      const Placed b(scale, on);
      const Placed c(exponent, on);
      const Placed output(DType::kF64, shape, on);
      TermOperands operands{.factor = a.view(), .output = output.view()};
      if (scales) operands.scale = b.view();
      if (raises) operands.exponent = c.view();
      Require(Term(options, operands, on));
      return output.Fetch();
    };
    const Tensor actual = run(environment());
    ASSERT_TRUE(SameBits(actual, run(Environment::Cpu())));
    for (int64_t i = 0; i < actual.size(); ++i) {
      const int64_t from = i / slabs.inner % slabs.length + options.lag;
      Number expected =
          from < 0 || from == slabs.length ? 3 : factor[i + options.lag * slabs.inner];
      if (raises) expected = std::exp(exponent[i] - expected);
      if (scales) expected *= scale[i];
      ASSERT_LE(std::fabs(actual[i] - expected), (raises ? 3 : 0) * Ulp(DType::kF64, expected))
          << i;
    }
  }
}

TEST_P(TermTest, ARecurrencesGradientsAreThoseOfASerialLoop) {
  for (int seed = 0; seed < Seeds(150); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t inner = random.Pick({1, 1, 3, 40});
    const Slabs slabs{random.Int(1, 3), RandomLength(random, inner == 1 ? 40'000 : 1500), inner};
    const Shape shape = {slabs.outer, slabs.length, slabs.inner};
    const DType dtype = random.Pick({DType::kF64, DType::kF32, DType::kBF16, DType::kF16});
    // Sums of these are exact.
    const Tensor gradient =
        Tensor::Generate(dtype, shape, [&](int64_t) { return random.Int(1, 9); });
    const Tensor coefficients =
        Tensor::Generate(random.OneIn(3) ? DType::kF32 : dtype, shape,
                         [&](int64_t) { return random.OneIn(500) ? 0 : random.Pick({1, -1}); });
    const Tensor results =
        Tensor::Generate(dtype, shape, [&](int64_t) { return random.Int(-4, 4); });
    const bool reverse = random.OneIn(2);
    const Placed a(gradient, environment());
    const Placed b(coefficients, environment());
    const Placed c(results, environment());
    const Placed for_input(dtype, shape, environment());
    const Placed for_coefficients(dtype, shape, environment());
    Require(RecurrenceGradients(
        1, reverse, {a.view(), b.view(), c.view(), for_input.view(), for_coefficients.view()},
        environment()));

    Numbers flow(gradient.size());
    const int64_t onward = reverse ? -inner : inner;
    const auto has = [&](int64_t i, int64_t distance) {
      const int64_t position = i / inner % slabs.length + distance / inner;
      return position >= 0 && position < slabs.length;
    };
    for (int64_t step = 0; step < gradient.size(); ++step) {
      const int64_t i = reverse ? step : gradient.size() - 1 - step;
      flow[i] = gradient[i] + (has(i, onward) ? coefficients[i + onward] * flow[i + onward] : 0);
    }
    const Tensor rounded = Tensor::Generate(dtype, shape, [&](int64_t i) { return flow[i]; });
    ASSERT_TRUE(SameBits(for_input.Fetch(), rounded));
    ASSERT_TRUE(SameBits(for_coefficients.Fetch(), Tensor::Generate(dtype, shape, [&](int64_t i) {
                           const Number earlier = has(i, -onward) ? results[i - onward] : 0;
                           return earlier == 0 ? 0 : earlier * rounded[i];
                         })));
  }
}

TEST(Rounding, TheCallersModeChangesNoResultAndIsKept) {
  const std::vector<double> x = {1, 0x1p-60};
  std::vector<double> sums(2);
  ASSERT_EQ(std::fesetround(FE_UPWARD), 0);
  const absl::Status status =
      Scan(Operator::kSum, {}, {.input = ViewOf(x), .output = ViewOf(sums)}, Environment::Cpu());
  const int after = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(status, absl::OkStatus());
  EXPECT_EQ(after, FE_UPWARD);
  EXPECT_EQ(sums[1], 1);
}

}  // namespace
}  // namespace upsweep::kernels::test
