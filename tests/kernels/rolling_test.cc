#include "upsweep/kernels/rolling/rolling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <set>
#include <vector>

#include "tests/kernels/backends.h"
#include "tests/kernels/exact.h"
#include "tests/kernels/lines.h"
#include "tests/kernels/metered.h"
#include "tests/kernels/scan_case.h"

namespace upsweep::kernels::test {
namespace {

using RollingTest = BackendTest;
UPSWEEP_ON_EVERY_BACKEND(RollingTest);

Tensor Roll(const RollingOptions& options, const Tensor& input, DType dtype,
            const std::optional<Tensor>& keys, const Environment& environment) {
  Metered metered(environment);
  const Placed from(input, environment);
  const Placed by(keys.value_or(Tensor()), environment);
  const Placed to(dtype, input.shape, environment);
  const Grouping grouping =
      keys ? Value(Grouping::ByKeys(by.view(), metered.environment(), metered)) : Grouping();
  Require(Rolling(options, from.view(), to.view(), keys ? &grouping : nullptr,
                  metered.environment(), metered));
  EXPECT_TRUE(metered.peak() <= RollingScratchBytes(options, from.view(), dtype, keys.has_value()) +
                                    (keys ? Grouping::ScratchBytes(keys->size()) : 0));
  return to.Fetch();
}

// For values whose finite sums are exact.
Numbers RollExactly(const RollingOptions& options, const Numbers& line) {
  std::multiset<Number, decltype(&Before)> held(&Before);
  Number finite = 0;
  Numbers results;
  for (int64_t i = 0; i < std::ssize(line); ++i) {
    if (!std::isnan(line[i])) held.insert(line[i]);
    if (std::isfinite(line[i])) finite += line[i];
    if (const Number old = i >= options.window ? line[i - options.window] : kNotANumber;
        !std::isnan(old)) {
      held.erase(held.find(old));
      if (std::isfinite(old)) finite -= old;
    }
    const Number least = held.empty() ? kNotANumber : *held.begin();
    const Number most = held.empty() ? kNotANumber : *held.rbegin();
    const auto sum = static_cast<double>(finite + (std::isinf(least) ? least : 0) +
                                         (std::isinf(most) ? most : 0));
    const Numbers each = {sum, sum / static_cast<double>(held.size()), least, most};
    const bool enough = std::ssize(held) >= options.min_periods.value_or(options.window);
    results.push_back(enough ? each[static_cast<size_t>(options.statistic)] : kNotANumber);
  }
  return results;
}

RollingOptions RandomWindows(Random& random) {
  const int64_t window = random.Pick<int64_t>(
      {1, 2, 7, 9, 12, 13, 16, 17, 20, 31, 33, 100, 512, 513, 1000, 5000, INT64_MAX});
  RollingOptions options{static_cast<Statistic>(random.Int(0, 3)), window, std::nullopt, 1};
  if (!random.OneIn(3)) options.min_periods = random.Pick<int64_t>({0, 1, window / 2});
  return options;
}

TEST_P(RollingTest, EachWindowHasOnlyItsOwnValues) {
  for (int seed = 0; seed < Seeds(240); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Slabs slabs = seed % 40 == 0 ? Slabs{1, 30'000, 1}
                                       : Slabs{random.Pick({0, 1, 1, 1, 3}),
                                               RandomLength(random, 2500), random.Pick({1, 1, 3})};
    const RollingOptions options = RandomWindows(random);
    // f32 has kernels of its own.
    const DType dtype = seed % 3 == 0 ? DType::kF32 : random.AnyType();
    const int rarity = random.Pick({4, 2000});
    const Tensor input = Tensor::Generate(
        dtype, {slabs.outer, slabs.length, slabs.inner}, [&](int64_t /*i*/) -> Number {
          if (!IsFloat(dtype) || !random.OneIn(rarity)) return random.Int(0, 100);
          return random.OneIn(40) ? random.Pick({kInf, -kInf})
                                  : random.Pick({kNotANumber, kNotANumber, -0.0L, -77.0L});
        });
    const std::optional<Tensor> keys =
        random.OneIn(2) ? std::optional(RandomKeys(random, slabs.length)) : std::nullopt;
    const DType result =
        seed % 3 == 0 ? DType::kF32 : random.Pick({DType::kF64, DType::kF32, DType::kBF16});
    const Tensor actual = Roll(options, input, result, keys, environment());
    for (const auto& [key, positions] :
         GroupsOf(keys.value_or(Tensor::Zeros(DType::kU8, {slabs.length})))) {
      for (int64_t run = 0; run < slabs.outer * slabs.inner; ++run) {
        const Positions elements = ElementsOf(slabs, run, positions);
        ASSERT_TRUE(
            SameBits(Pick(actual, elements),
                     Tensor::Of(result, RollExactly(options, Pick(input, elements).Values()))));
      }
    }
  }
}

// The memory has no slack, so a sanitizer sees any read outside it.
TEST(RollingOnCpu, ReadsOnlyItsInputWhateverTheLengthAndTheWindow) {
  for (int64_t length = 1; length < 40; ++length) {
    for (int64_t window = 1; window < 70; ++window) {
      const RollingOptions options{Statistic::kSum, window, 1};
      std::vector<double> line(length);
      std::iota(line.begin(), line.end(), 1);
      std::vector<double> sums(length);
      Metered metered(Environment::Cpu());
      Require(
          Rolling(options, ViewOf(line), ViewOf(sums), nullptr, metered.environment(), metered));
      ASSERT_EQ(Numbers(sums.begin(), sums.end()),
                RollExactly(options, Numbers(line.begin(), line.end())));
    }
  }
}

TEST_P(RollingTest, SumsKeepTheirBoundAndTheBitsOfTheLineAlone) {
  for (int seed = 0; seed < Seeds(30); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Slabs slabs{1, seed == 0 ? 600'000 : 12'000, random.Pick({1, 2})};
    RollingOptions options = RandomWindows(random);
    options = {Statistic::kSum, seed == 0 ? 150'000 : options.window, 1, 1};
    const Tensor input =
        Tensor::Generate(DType::kF64, {1, slabs.length, slabs.inner},
                         [&](int64_t i) { return i == 100 ? 1e17 : random.Uniform(0, 1); });
    const Tensor keys = Tensor::Generate(
        DType::kI8, {slabs.length}, [&](int64_t /*i*/) { return seed % 2 * random.Int(0, 1); });
    const Positions elements = ElementsOf(slabs, 0, GroupsOf(keys)[0]);
    const Tensor actual = Pick(Roll(options, input, DType::kF64, keys, environment()), elements);
    const Tensor line = Pick(input, elements);
    options.axis = 0;
    ASSERT_TRUE(
        SameBits(actual, Roll(options, line, DType::kF64, std::nullopt, Environment::Cpu())));
    for (const int64_t end : {line.size(), line.size() / 2, int64_t{150}}) {
      const int64_t length = std::min(end, options.window);
      Exact sum(0);
      for (int64_t i = end - length; i < end; ++i) sum.Add(static_cast<double>(line[i]));
      ASSERT_LE(std::fabs(actual[end - 1] - sum.ToLongDouble()),
                (static_cast<double>(length) / 8192 + 108) * 0x1p-53L * sum.ToLongDouble());
    }
  }
}

}  // namespace

}  // namespace upsweep::kernels::test
