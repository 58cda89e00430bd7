// Histograms against exact comparisons with their own edges, and the cases that others got wrong.
// The end-to-end tests compare even edges with NumPy's.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tests/kernels/exact.h"
#include "tests/kernels/histogram_case.h"
#include "tests/kernels/scan_case.h"
#include "upsweep/kernels/histogram/binner.h"

namespace upsweep::kernels::test {
namespace {

using enum DType;

Numbers SamplesOf(const HistogramCase& histogram, const TargetCase& target) {
  const int64_t step = target.channel ? histogram.input.shape.back() : 1;
  Numbers samples;
  for (int64_t i = target.channel.value_or(0); i < histogram.input.size(); i += step) {
    const Number x = histogram.input[i];
    samples.push_back(histogram.options.absolute ? std::fabs(x) : x);
  }
  return samples;
}

// An automatic range is the narrowest in f64 that holds the finite samples.
void ExpectAutomaticRange(std::span<const Number> samples, std::span<const Number> edges) {
  Number low = kInf;
  Number high = -kInf;
  for (const Number x : samples) {
    if (!std::isfinite(x)) continue;
    const auto near = static_cast<double>(x);
    low = std::min<Number>(low, near > x ? std::nextafter(near, -INFINITY) : near);
    high = std::max<Number>(high, near < x ? std::nextafter(near, INFINITY) : near);
  }
  if (low == high) return;
  EXPECT_EQ(edges.front(), low > high ? 0 : low);
  EXPECT_EQ(edges.back(), low > high ? 1 : high);
}

void ExpectBinsAgreeWithEdges(const HistogramCase& histogram, const TargetCase& target,
                              const HistogramResult& result) {
  const Numbers samples = SamplesOf(histogram, target);
  const Numbers all_edges = result.edges.Values();
  const int64_t bins = result.counts.shape.back();
  const int64_t rows = result.counts.size() / bins;
  const bool even = target.edges.empty() && target.bins.kind == Bins::Kind::kEven;
  const bool closed = !histogram.options.half_open && (even || !target.edges.empty());
  std::vector<int64_t> counts(rows * bins);
  std::vector<int64_t> outliers(rows * 3);
  std::map<int64_t, Exact> sums;
  for (int64_t row = 0; row < rows; ++row) {
    const auto edges = std::span(all_edges).subspan(
        result.edges.shape.size() > 1 ? row * (bins + 1) : 0, bins + 1);
    const int64_t row_size = std::ssize(samples) / rows;
    ASSERT_TRUE(std::ranges::is_sorted(edges));
    if (even && !target.bins.range) {
      ExpectAutomaticRange(std::span(samples).subspan(row * row_size, row_size), edges);
    }
    for (int64_t i = row * row_size; i < (row + 1) * row_size; ++i) {
      const Number x = samples[i];
      int64_t bin = std::ranges::upper_bound(edges, x) - edges.begin() - 1;
      if (closed && x == edges.back()) bin = bins - 1;
      if (std::isnan(x) || bin < 0 || bin == bins) {
        ++outliers[3 * row + (std::isnan(x) ? 2 : bin < 0 ? 0 : 1)];
        continue;
      }
      ++counts[row * bins + bin];
      if (histogram.weights) {
        sums.try_emplace(row * bins + bin, 0, Exact::kSumBits)
            .first->second.Add(static_cast<double>((*histogram.weights)[i]));
      }
    }
  }
  EXPECT_TRUE(SameBits(result.counts, Tensor::Generate(kI64, result.counts.shape,
                                                       [&](int64_t i) { return counts[i]; })));
  EXPECT_TRUE(SameBits(result.outliers, Tensor::Generate(kI64, result.outliers.shape,
                                                         [&](int64_t i) { return outliers[i]; })));
  EXPECT_TRUE(
      SameBits(result.weight_sums, Tensor::Generate(kF64, result.weight_sums.shape, [&](int64_t i) {
                 return sums.contains(i) ? sums.at(i).ToDouble() : 0;
               })));
}

TargetCase RandomTarget(Random& random, int64_t most_bins) {
  const int64_t count =
      std::min(most_bins, random.Pick<int64_t>({1, 3, 10, 256, 300, 5000, 70000, 400000}));
  const int64_t kind = random.Int(0, 5);
  if (kind == 0) return {Bins::Unit(count)};
  if (kind == 1) {
    std::vector<double> edges(std::min<int64_t>(count, 500) + 1);
    for (double& edge : edges) edge = std::round(random.Uniform(-40, 40)) / 4;
    if (random.OneIn(3)) edges.front() = -INFINITY;
    if (random.OneIn(3)) edges.back() = INFINITY;
    std::ranges::sort(edges);
    return {.edges = edges};
  }
  if (kind == 2) return {Bins::Even(count)};
  return {Bins::Even(count, random.Pick<Range>({{0, 1},
                                                {-3.3, 7.1},
                                                {0, 256},
                                                {5, 5},
                                                {1e6, 1e6 + 1},
                                                {-1.7e308, 1.7e308},
                                                {0, 0x1p63},
                                                {0, 1e-40}}))};
}

class HistogramTest : public BackendTest {
 protected:
  static HistogramResult Run(const Tensor& input, const TargetCase& target,
                             const HistogramOptions& options = {}) {
    return RunHistogram({input, {target}, options}, environment()).front();
  }

  static void Check(const HistogramCase& histogram, const Placement& input = {},
                    const Placement& weights = {}) {
    Environment threaded = environment();
    threaded.threads = 3;
    const auto results = RunHistogram(histogram, threaded, input, weights);
    const auto portable = RunHistogram(histogram, {.instructions = InstructionSet::kPortable});
    for (size_t i = 0; i < results.size(); ++i) {
      ASSERT_EQ(results[i].collapsed_row, portable[i].collapsed_row);
      if (results[i].collapsed_row) continue;
      ASSERT_TRUE(SameBits(results[i].edges, portable[i].edges));
      ExpectBinsAgreeWithEdges(histogram, histogram.targets[i], results[i]);
    }
  }

  // The bin of a single sample.
  static int64_t BinOf(DType dtype, Number sample, int64_t bins, Range range) {
    const Numbers counts =
        Run(Tensor::Of(dtype, {sample}), {Bins::Even(bins, range)}).counts.Values();
    return std::ranges::find(counts, 1) - counts.begin();
  }
};

TEST_P(HistogramTest, EveryCombinationOfOptionsAgreesWithItsEdges) {
  for (int seed = 0; seed < Seeds(260) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const DType dtype = kAllDTypes[seed % kAllDTypes.size()];
    Shape shape = random.Pick<Shape>(
        {{}, {0}, {0, 5}, {5, 0}, {7}, {300, 9}, {3, 4, 700}, {20011}, {2, 18000}});
    const Shape samples = shape;
    const int64_t channels = random.OneIn(3) ? random.Int(1, 5) : 0;
    if (channels > 0) shape.push_back(channels);
    HistogramCase histogram{.input = random.OneIn(3)
                                         ? random.AnyBits(dtype, shape)
                                         : random.InputFor(Operator::kSum, dtype, shape),
                            .options = {random.OneIn(3), random.OneIn(4), random.OneIn(3)}};
    if (random.OneIn(4)) histogram.weights = random.AnyBits(random.AnyType(), samples);
    for (int64_t channel = std::max<int64_t>(channels, 1) - 1; channel >= 0;
         channel -= random.Int(1, 2)) {
      histogram.targets.push_back(
          RandomTarget(random, histogram.options.per_row || histogram.weights ? 300
                               : seed % 4 == 0                                ? kMaxBins
                                                                              : 5000));
      if (channels > 0) histogram.targets.back().channel = channel;
    }
    if (random.OneIn(3)) {
      Check(histogram, Placement::AtRandom(shape, random), Placement::AtRandom(samples, random));
    } else {
      Check(histogram, {.offset = random.Int(0, 9)});
    }
  }
}

TEST(HistogramsOnGpu, FitTheSharedMemoryOfSmallerCards) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  Random random(1);
  std::vector<HistogramCase> cases;
  for (const int bins : {256, 16'381, 16'384, 25'341, 60'000, 150'000}) {
    cases.push_back(
        {random.InputFor(Operator::kSum, DType::kF32, {100'000}), {{Bins::Even(bins)}}});
  }
  for (int64_t channels = 1; channels <= 4; ++channels) {
    cases.push_back({random.AnyBits(DType::kU8, {50'000, channels}),
                     {{.bins = Bins::Unit(256), .channel = channels - 1}}});
  }
  for (const int shared_bytes : kSmallerCards) {
    const SmallerCard card(shared_bytes);
    for (const HistogramCase& histogram : cases) {
      EXPECT_TRUE(RunHistogram(histogram, EnvironmentFor(Backend::kCuda)) ==
                  RunHistogram(histogram, {}))
          << histogram.input << " in " << histogram.targets[0].bins.count << " bins";
    }
  }
}

// Enough samples to wrap narrow counters around, and to carry between the digits of weights.
TEST(HistogramsOnGpu, CrowdedBinsAndManyChannelsHaveTheCpusResults) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  for (int seed = 0; seed < Seeds(60); ++seed) {
    Random random(500 + seed);
    const DType dtype = random.AnyType();
    const int64_t channels = random.Pick({1, 1, 1, 3, 40});
    const int64_t rows = random.Pick({1, 1, 5, 200});
    const Shape samples = {rows, random.Int(300'000, 600'000) / channels / rows};
    const Tensor few = random.InputFor(Operator::kSum, dtype, {random.Pick({1, 3, 5000})});
    HistogramCase histogram{
        .input = Tensor::Generate(dtype, {samples[0], samples[1], channels},
                                  [&](int64_t) { return few[random.Int(0, few.size() - 1)]; }),
        .options = {.per_row = rows > 1}};
    if (random.OneIn(2)) {
      histogram.weights = random.OneIn(4)
                              ? random.AnyBits(random.AnyType(), samples)
                              : random.InputFor(Operator::kSum, random.AnyType(), samples);
    }
    const bool is_plain = rows * channels == 1 && !histogram.weights;
    for (int64_t channel = 0; channel < channels; ++channel) {
      histogram.targets.push_back(
          RandomTarget(random, is_plain ? kMaxBins : 30'000 / rows / channels + 3));
      if (is_plain && seed % 2 == 0)
        histogram.targets[0] = {Bins::Even(random.Pick({60'000, 150'000, 1 << 20}))};
      histogram.targets.back().channel = channel;
    }
    const auto results = RunHistogram(histogram, EnvironmentFor(Backend::kCuda));
    const auto expected = RunHistogram(histogram, {});
    for (size_t i = 0; i < results.size(); ++i) {
      ASSERT_EQ(results[i].collapsed_row, expected[i].collapsed_row) << seed;
      ASSERT_TRUE(results[i].collapsed_row || results[i] == expected[i]) << seed;
    }
  }
}

// So many that each block makes a table of the values' slots.
TEST(HugeHistogramsOnGpu, OfTwoByteSamplesHaveTheCpusResults) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  Random random(7);
  HistogramCase histogram{.input = random.AnyBits(kI64, {(20 << 20) + 1})};
  histogram.input.shape[0] *= 4;
  for (int round = 0; round < 12; ++round) {
    histogram.input.dtype = std::array{kI16, DType::kU16, DType::kF16, DType::kBF16}[round % 4];
    histogram.targets = {RandomTarget(random, 5000)};
    histogram.options = {.half_open = random.OneIn(2), .absolute = random.OneIn(2)};
    const HistogramResult result = RunHistogram(histogram, EnvironmentFor(Backend::kCuda))[0];
    const HistogramResult expected = RunHistogram(histogram, Environment::Cpu(8))[0];
    ASSERT_EQ(result.collapsed_row, expected.collapsed_row) << round;
    ASSERT_TRUE(result.collapsed_row || result == expected) << round;
  }
}

// On an H100, the counters and edges of up to 28,917 bins fit shared memory together.
TEST_P(HistogramTest, BinsThatJustFillSharedMemoryAreCountedOnce) {
  Random random(8);
  const Tensor samples = random.InputFor(Operator::kSum, kF32, {50'000});
  for (const int bins : {28'888, 28'917, 28'918}) Check({samples, {{Bins::Even(bins)}}});
}

TEST_P(HistogramTest, SamplesOnAndBesideEveryEdgeAreInTheRightBin) {
  const auto check = [](DType dtype, const TargetCase& target) {
    const Tensor edges = Run(Tensor::Zeros(dtype, {0}), target).edges;
    Check({Tensor::Generate(dtype, {3 * edges.size()},
                            [&](int64_t i) {
                              const Number gap = IsFloat(dtype) ? Ulp(dtype, edges[i / 3]) : 1;
                              return edges[i / 3] + gap * static_cast<Number>(i % 3 - 1);
                            }),
           {target}});
  };
  for (const DType dtype : {kF32, kF64, kI16, kI64}) {
    for (const Range range :
         {Range{0, 1}, {-3.3, 7.1}, {1e6, 1e6 + 90}, {-0x1p62, 0x1p60}, {-1000, 999}}) {
      for (const int64_t bins : {7, 1000, 16384}) check(dtype, {Bins::Even(bins, range)});
    }
  }
  // Too many for a table of edges on a GPU. In the first two and unit bins, arithmetic decides
  // alone. In the others, a sample just under an edge is rounded onto it.
  for (const DType dtype : {kF32, kI64}) {
    check(dtype, {Bins::Unit(60000)});
    for (const Range range : {Range{0, 1}, {0, 1 << 16}, {0, 1 << 18}, {-1, 1}, {0, 0x1p62}})
      check(dtype, {Bins::Even(1 << 16, range)});
  }
}

// Otherwise each integer sample would be searched for.
TEST(Binner, GuessesSamplesOnTheEdgesOfUnitBins) {
  constexpr int32_t kBins = 300;
  constexpr uint64_t kOnes = ~uint64_t{0};
  EdgeNotes notes{kOnes, kOnes, kOnes, kOnes, kOnes};
  std::vector<double> edges(kBins + 1);
  const TargetPlan plan{.bins = kBins, .high = kBins, .notes = &notes, .edges = edges.data()};
  for (int32_t i = 0; i <= kBins; ++i) SettleEdge<float>(plan, EvenEdges(plan, 0), 0, i);
  const Binner<int16_t> binner(plan, 0);
  for (int32_t sample = 0; sample < kBins; ++sample) {
    ASSERT_EQ(binner.Guess(static_cast<int16_t>(sample)), sample + 1);
  }
}

TEST_P(HistogramTest, LargeInputsAreCountedOnManyThreads) {
  Random random(1);
  const Tensor floats = random.InputFor(Operator::kSum, kF32, {2, 420000});
  for (const int64_t bins : {100, 70000, 1 << 20}) Check({floats, {{Bins::Even(bins)}}});
  Check({floats, {{Bins::Even(50)}}, {.per_row = true}});
  Check({floats.Reshaped({420, 2000}), {{Bins::Even(50)}}, {.per_row = true}});
  Check({floats, {{Bins::Even(5)}}, {}, floats});
  Check(
      {random.AnyBits(kU8, {300001, 3}), {{.bins = Bins::Unit(256), .channel = 2}, {.channel = 0}}},
      {.offset = 1});
}

TEST_P(HistogramTest, WeightsAreSummedExactlyAndRoundedOnce) {
  const Number largest = LargestFinite(kF64);
  const Numbers bins = {0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 6, 7, 7};
  const Numbers weights = {1e300,   1,       -1e300,     1,           0x1p-53, 0x1p-1074L,
                           largest, largest, -largest,   largest,     largest, kInf,
                           -kInf,   -kInf,   0x1p-1074L, -0x1p-1073L, 1,       0x1p-53};
  const HistogramResult result =
      RunHistogram({Tensor::Of(kI32, bins), {{Bins::Unit(9)}}, {}, Tensor::Of(kF64, weights)},
                   environment())
          .front();
  EXPECT_TRUE(SameBits(
      result.weight_sums,
      Tensor::Of(kF64, {1, 1 + 0x1p-52, largest, kInf, kNotANumber, -kInf, -0x1p-1074L, 1, 0})));
}

// A GPU's block rounds such sums itself, unless a weight is far from the others in size.
TEST_P(HistogramTest, ShortRowsHaveExactSumsWhateverTheSpreadOfTheirWeights) {
  Random random(3);
  const Shape shape = {150, 700};
  const Tensor samples = Tensor::Generate(kU8, shape, [&](int64_t) { return random.Int(0, 20); });
  for (const int spread : {0, 40, 100, 1000}) {
    for (const int middle : {0, -1040}) {
      const Tensor weights = Tensor::Generate(kF64, shape, [&](int64_t) {
        const int64_t apart = random.OneIn(50) ? random.Int(-spread, spread) : 0;
        return std::ldexp(random.Uniform(-1, 1), static_cast<int>(middle + apart));
      });
      Check({samples, {{Bins::Unit(20)}}, {.per_row = true}, weights});
    }
  }
}

// A GPU sums the weights of each value, and then finds its bin.
TEST_P(HistogramTest, BytesInMoreBinsThanValuesHaveExactSums) {
  Random random(4);
  const Shape samples = {2, 110'000};
  for (const DType dtype : {DType::kBool, DType::kI8, kU8}) {
    const bool absolute = dtype == DType::kI8;
    Check({random.AnyBits(dtype, {samples[0], samples[1], 2}),
           {{.bins = Bins::Even(400, Range{-1, 99}), .channel = 0},
            {.bins = Bins::Even(3), .channel = 1}},
           {.absolute = absolute, .per_row = dtype != kU8},
           Tensor::Generate(kF64, samples, [&](int64_t) {
             return std::ldexp(random.Uniform(-1, 1), random.OneIn(500) ? 200 : 0);
           })});
  }
}

TEST_P(HistogramTest, BinsFollowTheEdgesAndNotAFormula) {
  EXPECT_EQ(BinOf(kF64, 0.3, 10, {0, 1}), 2);
  EXPECT_EQ(Run(Tensor::Of(kF64, {0.3}), {Bins::Even(10, Range{0, 1})}).edges[3],
            0.30000000000000004);
  EXPECT_EQ(BinOf(kF32, 0.7, 10, {0, 1}), 7);
}

TEST_P(HistogramTest, IntegerBinWidthsAreNotTruncated) {
  EXPECT_EQ(Run(Tensor::Of(kI32, {2}), {Bins::Even(2, Range{0, 5})}).counts.Values(),
            (Numbers{1, 0}));
}

TEST_P(HistogramTest, TheBinFormulaDoesNotOverflow) {
  EXPECT_EQ(BinOf(kI32, 50000, 65536, {0, 65536}), 50000);
}

TEST_P(HistogramTest, BinsAreNotComputedInANarrowType) {
  EXPECT_EQ(BinOf(kBF16, 0.90625, 300, {0, 1}), 271);
}

TEST_P(HistogramTest, TheLastBinIsClosedUnlessHalfOpen) {
  const Tensor two = Tensor::Of(kF32, {2});
  EXPECT_EQ(Run(two, {.edges = {0, 1, 2}}).counts.Values(), (Numbers{0, 1}));
  const HistogramResult half_open = Run(two, {.edges = {0, 1, 2}}, {.half_open = true});
  EXPECT_EQ(half_open.counts.Values(), (Numbers{0, 0}));
  EXPECT_EQ(half_open.outliers.Values(), (Numbers{0, 1, 0}));
}

TEST_P(HistogramTest, CountersAreIntegers) {
  EXPECT_EQ(Run(Tensor::Zeros(kF32, {(1 << 24) + 2}), {Bins::Even(4096, Range{0, 1})}).counts[0],
            16777218);
}

TEST_P(HistogramTest, AChannelThatIsNotThereIsAnError) {
  const Placed image(Tensor::Zeros(kU8, {4, 4, 1}), environment());
  const HistogramTarget targets[] = {{.channel = 1}};
  const absl::Status status = Histogram({}, {image.view(), std::nullopt, targets}, environment());
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr("no channel 1"));
}

TEST_P(HistogramTest, AnAutomaticRangeOfIntegersRoundsOutward) {
  EXPECT_EQ(Run(Tensor::Of(kI64, {0, 0x1p53L + 1}), {Bins::Even(2)}).counts.Values(),
            (Numbers{1, 1}));
}

TEST_P(HistogramTest, AnEmptyRangeIsWidened) {
  const HistogramResult result = Run(Tensor::Of(kF32, {5, 5}), {Bins::Even(2)});
  EXPECT_EQ(result.edges.Values(), (Numbers{4.5, 5, 5.5}));
  EXPECT_EQ(result.counts.Values(), (Numbers{0, 2}));
}

TEST_P(HistogramTest, EdgesFallBackToF64BeforeTheyCollapse) {
  const Tensor one = Tensor::Of(kF32, {1});
  EXPECT_EQ(Run(one, {Bins::Even(2, Range{1, 1 + 0x1p-30})}).edges.Values(),
            (Numbers{1, 1 + 0x1p-31, 1 + 0x1p-30}));
  EXPECT_EQ(Run(one, {Bins::Even(2, Range{-0x1p1023, 0x1p1023})}).edges.Values(),
            (Numbers{-0x1p1023, 0, 0x1p1023}));
  EXPECT_EQ(Run(one, {Bins::Even(2, Range{1, 1 + 0x1p-52})}).collapsed_row, 0);
  EXPECT_EQ(Run(Tensor::Of(kF64, {0, 1, 1e300, 1e300}).Reshaped({2, 2}), {Bins::Even(2)},
                {.per_row = true})
                .collapsed_row,
            1);
}

UPSWEEP_ON_EVERY_BACKEND(HistogramTest);

}  // namespace
}  // namespace upsweep::kernels::test
