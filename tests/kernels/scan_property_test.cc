// Seeded random scans: every option against the reference, and the same bits however a line is run.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "tests/kernels/scan_reference.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels::test {
namespace {

class ScanProperty : public BackendTest {};

// About `elements` of them, at most.
ScanCase RandomShapedScan(Random& random, int64_t elements) {
  const int64_t length = random.OneIn(30) ? 0 : RandomLength(random, elements);
  Shape shape = {length};
  int axis = 0;
  int64_t room = elements / std::max<int64_t>(length, 50);
  for (int64_t more = random.Pick({0, 1, 1, 1, 2, 3, 7}); more > 0; --more) {
    const int64_t extent = random.OneIn(60) ? 0 : random.Int(1, std::max<int64_t>(room, 1));
    room /= std::max<int64_t>(extent, 1);
    const bool before = !random.OneIn(3);
    shape.insert(before ? shape.begin() : shape.end(), extent);
    axis += before ? 1 : 0;
  }
  if (random.OneIn(2)) axis -= static_cast<int>(shape.size());
  if (random.OneIn(50)) return RandomScan(random, {}, -1, false);
  return RandomScan(random, shape, axis, random.OneIn(3));
}

ScanPlacements RandomPlacements(Random& random, const ScanCase& scan) {
  const Shape output = scan.shapes().output;
  const auto place = [&](const Shape& shape) {
    return random.OneIn(2) ? Placement::AtRandom(shape, random) : Placement{{}, random.Int(0, 3)};
  };
  return {.input = place(scan.input.shape),
          .coefficients = place(scan.coefficients ? scan.coefficients->shape : Shape{}),
          .output = place(output),
          .indices = place(output),
          .in_place = scan.output && scan.result_type() == scan.input.dtype &&
                      output == scan.input.shape && random.OneIn(2)};
}

TEST_P(ScanProperty, EveryCombinationOfOptionsAgreesWithTheReference) {
  for (int seed = 0; seed < Seeds(600); ++seed) {
    Random random(seed);
    const ScanCase scan = RandomShapedScan(random, seed % 4 == 0 ? 30000 : 3000);
    ASSERT_TRUE(Agrees(RunScan(scan, environment()), ReferenceFor(scan))) << seed << ": " << scan;
  }
}

TEST_P(ScanProperty, BitsDoNotDependOnBackendOrPlacement) {
  const int seeds = GetParam() == Backend::kCpu ? 300 : 3000;
  for (int seed = 0; seed < Seeds(seeds); ++seed) {
    Random random(1000 + seed);
    const ScanCase scan = RandomShapedScan(random, 70000);
    const ScanResult expected = RunScan(scan, Environment::Cpu());
    const ScanPlacements placements = RandomPlacements(random, scan);
    ASSERT_TRUE(SameBits(RunScan(scan, environment()), expected)) << seed << ": " << scan;
    ASSERT_TRUE(SameBits(RunScan(scan, environment(), placements), expected))
        << seed << ": " << scan;
  }
}

TEST_P(ScanProperty, ManyLinesOfAFewElementsAgreeWithTheReference) {
  for (int seed = 0; seed < Seeds(GetParam() == Backend::kCpu ? 60 : 300); ++seed) {
    Random random(30000 + seed);
    const int64_t length = random.Pick<int64_t>({1, 2, 2, 3, 4, 5, 7, 8});
    const int64_t many = random.Int(1, seed % 50 == 0 ? 140'000 / length : 300);
    const int64_t few = many > 300 ? 1 : random.Pick({1, 1, 2, 9});
    const ScanCase scan = RandomScan(
        random, random.OneIn(2) ? Shape{many, length, few} : Shape{few, length, many}, 1, false);
    ASSERT_TRUE(Agrees(RunScan(scan, environment()), ReferenceFor(scan))) << seed << ": " << scan;
  }
}

TEST_P(ScanProperty, RaggedRowsWithInitialValuesAgreeWithTheReference) {
  for (int seed = 0; seed < Seeds(GetParam() == Backend::kCpu ? 20 : 120); ++seed) {
    Random random(40000 + seed);
    const int64_t length = random.Int(1, 20000);
    ScanCase scan = RandomScan(random, {random.Pick({1, 2}), length}, 1, false);
    scan.options.exclusive = false;
    scan.options.include_initial = true;
    if (scan.init && !scan.init->shape.empty()) scan.init.reset();
    const int64_t longest = random.Pick({1, 3, 70, 12000});
    scan.offsets.assign(random.Pick({1, 4}), 0);
    while (scan.offsets.back() < length) {
      scan.offsets.push_back(std::min(scan.offsets.back() + random.Int(0, longest), length));
    }
    // More empty lines in a row than a GPU's block places at once.
    const auto gap = scan.offsets.begin() + random.Int(0, std::ssize(scan.offsets) - 1);
    if (seed % 5 == 0) scan.offsets.insert(gap, 35000, int64_t{*gap});
    ASSERT_TRUE(Agrees(RunScan(scan, environment()), ReferenceFor(scan))) << seed << ": " << scan;
  }
}

TEST_P(ScanProperty, CoefficientsBroadcastAlongAnyAxes) {
  for (int seed = 0; seed < Seeds(GetParam() == Backend::kCpu ? 20 : 160); ++seed) {
    Random random(50000 + seed);
    Shape shape = {random.Int(2, 3), random.Int(2, 9), random.Int(2, 3)};
    const int axis = random.Pick({1, 2, 2});
    shape[axis] = random.Pick({31, 32, 100, 1024, 1501, 9000});
    const DType dtype = random.Pick({DType::kF32, DType::kBF16, DType::kF64, DType::kI8});
    ScanCase scan{.op = Operator::kRecurrence,
                  .input = random.InputFor(Operator::kRecurrence, dtype, shape),
                  .options = {.axis = axis, .reverse = random.OneIn(2)}};
    for (int64_t& extent : shape) extent = random.OneIn(2) ? 1 : extent;
    scan.coefficients = Tensor::Generate(IsFloat(dtype) ? dtype : DType::kF16, shape,
                                         [&](int64_t) { return random.Uniform(-1, 1); });
    ASSERT_TRUE(Agrees(RunScan(scan, environment()), ReferenceFor(scan))) << seed << ": " << scan;
  }
}

TEST(ScansOnGpu, FitTheSharedMemoryOfSmallerCards) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  for (int seed = 0; seed < Seeds(600); ++seed) {
    const SmallerCard card(kSmallerCards[seed % kSmallerCards.size()]);
    Random random(20000 + seed);
    const ScanCase scan = RandomShapedScan(random, 70000);
    ASSERT_TRUE(SameBits(RunScan(scan, EnvironmentFor(Backend::kCuda)), RunScan(scan, {})))
        << seed << ": " << scan;
  }
}

TEST_P(ScanProperty, ADryRunFindsTheSameOverflowAndWritesNoOutput) {
  int overflows = 0;
  for (int seed = 0; seed < Seeds(400); ++seed) {
    Random random(30000 + seed);
    ScanCase scan = RandomShapedScan(random, 30000);
    if (IsFloat(scan.result_type()) || !scan.output) continue;
    scan.options.wrap = false;
    const ScanPlacements placements{.in_place = scan.result_type() == scan.input.dtype &&
                                                scan.shapes().output == scan.input.shape,
                                    .dry_run = true};
    const ScanResult dry = RunScan(scan, environment(), placements);
    const Tensor untouched =
        placements.in_place
            ? scan.input
            : Placed(scan.result_type(), scan.shapes().output, environment()).Fetch();
    ASSERT_EQ(dry.overflow, RunScan(scan, {}).overflow) << seed << ": " << scan;
    ASSERT_TRUE(SameBits(dry.output, untouched)) << seed << ": " << scan;
    overflows += dry.overflow ? 1 : 0;
  }
  EXPECT_GE(overflows, Seeds(400) / 100);
}

TEST_P(ScanProperty, ALineHasTheSameBitsAloneAsARowAsAColumnAndAsASegment) {
  for (int seed = 0; seed < Seeds(150); ++seed) {
    Random random(5000 + seed);
    const int64_t length = RandomLength(random, 20000);
    ScanCase alone = RandomScan(random, {length}, 0, false);
    alone.options.include_initial = false;
    alone.output = true;
    if (alone.coefficients) alone.options.coefficient = 0.99;
    alone.coefficients.reset();
    const Tensor expected = RunScan(alone, Environment::Cpu()).output;
    const int64_t lines = random.Int(2, 5);
    const int64_t own = random.Int(0, lines - 1);

    // The line's element i goes to first + i * step, among other values.
    const auto among_others = [&](const Shape& shape, int axis, int64_t first, int64_t step,
                                  const std::vector<int64_t>& offsets) {
      ScanCase scan = alone;
      scan.input = random.InputFor(scan.op, scan.input.dtype, shape);
      for (int64_t i = 0; i < length; ++i) scan.input.Set(first + i * step, alone.input[i]);
      scan.options.axis = axis;
      scan.offsets = offsets;
      const Tensor all = RunScan(scan, environment()).output;
      return Tensor::Generate(all.dtype, {length},
                              [&](int64_t i) { return all[first + i * step]; });
    };
    SCOPED_TRACE(alone);
    const int64_t start = random.Int(0, 9000);
    ASSERT_TRUE(SameBits(among_others({lines, length}, 1, own * length, 1, {}), expected));
    ASSERT_TRUE(SameBits(among_others({length, lines}, 0, own, lines, {}), expected));
    ASSERT_TRUE(SameBits(among_others({start + length + 9}, 0, start, 1,
                                      {0, start / 2, start, start + length, start + length + 9}),
                         expected));
  }
}

// Rows [begin, end) of a tensor of rank 2.
Tensor Rows(const Tensor& tensor, int64_t begin, int64_t end) {
  if (tensor.shape.size() != 2) return tensor;
  const int64_t width = tensor.shape[1];
  return tensor.Slice(begin * width, end * width).Reshaped({end - begin, width});
}

TEST_P(ScanProperty, PiecesWithACarryHaveTheBitsOfOneCall) {
  for (int seed = 0; seed < Seeds(300); ++seed) {
    Random random(7000 + seed);
    const int64_t length = RandomLength(random, 40000);
    const int64_t width = length < 10000 ? random.Pick({1, 1, 3, 20}) : random.Pick({1, 1, 3});
    ScanCase whole = RandomScan(random, {length, width}, 0, false);
    whole.options.include_initial = false;
    whole.output = true;
    if (whole.coefficients && whole.coefficients->shape != whole.input.shape) continue;
    const ScanResult expected = RunScan(whole, Environment::Cpu());
    SCOPED_TRACE(whole);

    const Shape carry_shape = {
        width * static_cast<int64_t>(
                    CarryBytes(whole.op, whole.input.dtype, whole.result_type(), whole.options))};
    const std::array carries = {Placed(DType::kU8, carry_shape, environment()),
                                Placed(DType::kU8, carry_shape, environment())};
    std::optional<std::pair<int64_t, int64_t>> overflow;
    for (int64_t position = 0, number = 0; position < length; ++number) {
      const int64_t size = random.OneIn(8) ? 0 : RandomLength(random, length - position);
      const int64_t begin = whole.options.reverse ? length - position - size : position;
      ScanCase piece = whole;
      piece.input = Rows(whole.input, begin, begin + size);
      if (piece.coefficients) piece.coefficients = Rows(*whole.coefficients, begin, begin + size);
      if (number > 0) piece.init.reset();
      piece.totals = whole.totals && position + size == length;
      const ScanResult result =
          RunScan(piece, environment(), {},
                  {position, begin, number > 0 ? carries[(number - 1) % 2].data<void>() : nullptr,
                   carries[number % 2].data<void>()});
      ASSERT_TRUE(SameBits(result.output, Rows(expected.output, begin, begin + size))) << position;
      ASSERT_TRUE(SameBits(result.indices, Rows(expected.indices, begin, begin + size)));
      if (piece.totals) {
        ASSERT_TRUE(SameBits(result.totals, expected.totals));
      }
      if (result.overflow) {
        const std::pair found(result.overflow->first, result.overflow->second + position);
        overflow = std::min(overflow.value_or(found), found);
      }
      position += size;
    }
    ASSERT_EQ(overflow, expected.overflow);
  }
}

// Steps of every size, zeros and infinities among them, where no exact value is there to compare
// with.
TEST_P(ScanProperty, WildProductsAndRecurrencesHaveTheSameBitsInEveryLayout) {
  for (int seed = 0; seed < Seeds(80); ++seed) {
    Random random(8000 + seed);
    const DType dtype = random.Pick({DType::kF32, DType::kF64});
    const int64_t length = seed < 4 ? 70 * kTileSize : RandomLength(random, 30000);
    const int rarity = random.Pick({40, 4000, 400000});
    const auto wild = [&](int64_t) -> Number {
      if (random.OneIn(rarity))
        return random.Pick({0.0L, 0.0L, -0.0L, 0x1p-140L, seed % 3 == 0 ? kInf : 1});
      return std::ldexp(random.Uniform(-2.7, 2.7), static_cast<int>(random.Int(-seed, seed)));
    };
    ScanCase scan{seed % 2 == 0 ? Operator::kProd : Operator::kRecurrence,
                  Tensor::Generate(dtype, {length}, wild)};
    if (scan.op == Operator::kRecurrence)
      scan.coefficients = Tensor::Generate(dtype, {length}, wild);
    const ScanResult expected = RunScan(scan, {.instructions = InstructionSet::kPortable});
    ASSERT_TRUE(SameBits(RunScan(scan, environment()), expected)) << seed;
    ASSERT_TRUE(SameBits(RunScan(scan, environment(), {.input = {.strides = {-2}}}), expected))
        << seed;
    scan.offsets = {0, length};
    ASSERT_TRUE(SameBits(RunScan(scan, environment()), expected)) << seed;
  }
}

// The order of docs/numerics.md, written out. It pins the bits that later releases must keep.
TEST_P(ScanProperty, AFloatSumFoldsInTheDocumentedOrder) {
  const Tensor input = Random(1).InputFor(Operator::kSum, DType::kF64, {300000});
  double tiles = -0.0, groups = -0.0, leaves = -0.0, leaf = -0.0;
  const Tensor expected = Tensor::Generate(DType::kF64, input.shape, [&](int64_t i) {
    if (i % 32 == 0) leaves += std::exchange(leaf, -0.0);
    if (i % 1024 == 0) groups += std::exchange(leaves, -0.0);
    if (i % 8192 == 0) tiles += std::exchange(groups, -0.0);
    leaf += static_cast<double>(input[i]);
    return tiles + (groups + (leaves + leaf));
  });
  EXPECT_TRUE(SameBits(RunScan({Operator::kSum, input}, environment()).output, expected));
}

UPSWEEP_ON_EVERY_BACKEND(ScanProperty);

TEST(ScanOnCpu, BitsDoNotDependOnThreadsOrInstructions) {
  for (int seed = 0; seed < Seeds(24); ++seed) {
    Random random(9000 + seed);
    const int64_t lines = random.Pick({1, 1, 3, 700});
    const int64_t length = 800000 / lines + random.Int(0, 50);
    const bool columns = random.OneIn(2);
    const ScanCase scan = RandomScan(random, columns ? Shape{length, lines} : Shape{lines, length},
                                     columns ? 0 : 1, random.OneIn(3));
    const ScanResult expected = RunScan(scan, {.instructions = InstructionSet::kPortable});
    ASSERT_TRUE(
        SameBits(RunScan(scan, {.threads = 2, .instructions = InstructionSet::kAvx2}), expected))
        << scan;
    ASSERT_TRUE(SameBits(RunScan(scan, {.threads = 16}), expected)) << scan;
  }
}

// A running maximum that is set early, so that later threads start from a prefix they never saw.
TEST(ScanOnCpu, AnExtremumIsCarriedAcrossThreads) {
  const Tensor input = Tensor::Generate(DType::kF32, {600000}, [](int64_t i) {
    return i == 300000 ? 9 : i == 0 ? 5 : 1;
  });
  const ScanCase scan = PlainScan(Operator::kMax, input);
  EXPECT_TRUE(Agrees(RunScan(scan, Environment::Cpu(2)), ReferenceFor(scan)));
  ScanCase piece = scan;
  piece.input = input.Slice(1, input.size());
  EXPECT_TRUE(Agrees(RunScan(piece, Environment::Cpu(2)), ReferenceFor(piece)));
}

// Rows of more than 128 tiles go through the relay, which the table's lengths do not reach.
TEST(ScanOnGpu, RelayedRowsHaveTheCpusBits) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  for (int seed = 0; seed < Seeds(60); ++seed) {
    Random random(10000 + seed);
    const Shape shape = {random.Int(1, 3), 128 * kTileSize + RandomLength(random, 40000) + 1};
    const ScanCase scan = RandomScan(random, shape, 1, false);
    ASSERT_TRUE(
        SameBits(RunScan(scan, EnvironmentFor(Backend::kCuda)), RunScan(scan, Environment::Cpu(4))))
        << scan;
  }
}

// The relay guesses at prefixes, which must hold or give way however slowly the tiles forget.
TEST(ScanOnGpu, RelayedRowsThatForgetHaveTheCpusBits) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  Random random(4);
  const Tensor input = random.InputFor(Operator::kSum, DType::kF64, {2, 200 * kTileSize + 5});
  for (const double alpha : {0.5, 3e-3, 1e-3, 1e-4, 1e-7}) {
    ScanCase average{.op = Operator::kEwma, .input = input, .options = {.alpha = alpha}};
    ScanCase recurrence{
        .op = Operator::kRecurrence, .input = input, .options = {.coefficient = 1 - alpha}};
    for (const ScanCase& scan : {average, recurrence}) {
      EXPECT_TRUE(SameBits(RunScan(scan, EnvironmentFor(Backend::kCuda)),
                           RunScan(scan, Environment::Cpu(4))))
          << scan;
    }
  }
}

// Parts of one line, from two tiles, share a block where lines are few and do not start together.
TEST(ScanOnGpu, FewLongLinesAcrossOrWithOffsetsHaveTheCpusBits) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  for (int seed = 0; seed < Seeds(120); ++seed) {
    Random random(12000 + seed);
    const Shape shape = {random.Int(kTileSize, 5 * kTileSize), random.Pick({1, 1, 2, 3, 5, 7, 33})};
    ScanCase scan = RandomScan(random, shape, 0, random.OneIn(2));
    scan.options.include_initial = !scan.options.exclusive;
    ASSERT_TRUE(SameBits(RunScan(scan, EnvironmentFor(Backend::kCuda)), RunScan(scan, {}))) << scan;
  }
}

// A GPU picks its kernels by the mean length, and each must take lines far from that too.
TEST(ScanOnGpu, RaggedLinesOfEveryMeanLengthHaveTheCpusBits) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  for (int seed = 0; seed < Seeds(280); ++seed) {
    Random random(13000 + seed);
    const int64_t mean = std::array{2, 9, 30, 100, 700, 5000, 20000}[seed % 7];
    const int64_t outer = random.Pick({1, 1, 2, 3});
    const int64_t inner = random.Pick({1, 1, 1, 2, 13, 64});
    // Some lines get a relay.
    const int64_t longest = inner == 1 && mean > kTileSize ? 80 * kTileSize : 3 * kTileSize / inner;
    std::vector<int64_t> offsets = {0};
    while (offsets.back() < 2 * longest) {
      const int64_t length = random.OneIn(static_cast<int>(2 * longest / mean + 1))
                                 ? longest - random.Int(0, longest / 8)
                                 : RandomLength(random, 2 * mean);
      offsets.push_back(offsets.back() + (random.OneIn(10) ? 0 : length));
    }
    const ScanCase scan = RandomScan(random, {outer, offsets.back(), inner}, 1, true, offsets);
    const ScanResult expected = RunScan(scan, Environment::Cpu(4));
    ASSERT_TRUE(SameBits(RunScan(scan, EnvironmentFor(Backend::kCuda)), expected))
        << seed << ": " << scan;
    ScanPlacements placements = RandomPlacements(random, scan);
    placements.dry_run = !IsFloat(scan.result_type()) && random.OneIn(3);
    const ScanResult placed = RunScan(scan, EnvironmentFor(Backend::kCuda), placements);
    ASSERT_EQ(placed.overflow, expected.overflow) << seed << ": " << scan;
    ASSERT_TRUE(placements.dry_run || SameBits(placed, expected)) << seed << ": " << scan;
  }
}

// The first relay serves three segments of several turns each, and passes over many between them.
TEST(ScanOnGpu, LargeScansOfSegmentsThatShareARelayHaveTheCpusBits) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  Random random(5);
  std::vector<int64_t> offsets = {0};
  for (int segment = 0; segment < 1100; ++segment) {
    const bool is_long = segment == 0 || segment == 8 || segment == 1000;
    offsets.push_back(offsets.back() + (is_long ? 300 * kTileSize : 0) +
                      random.Int(0, 3 * kTileSize));
  }
  ASSERT_GT(offsets.back(), 1100 * (2 * kTileSize + 1));
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    const ScanCase scan{.op = Operator::kSum,
                        .input = random.InputFor(Operator::kSum, dtype, {offsets.back()}),
                        .offsets = offsets,
                        .totals = true};
    EXPECT_TRUE(SameBits(RunScan(scan, EnvironmentFor(Backend::kCuda)),
                         RunScan(scan, Environment::Cpu(16))));
  }
}

// Sizes at which look-back goes through several windows, and each kernel has many waves of blocks.
TEST(ScanOnGpu, LargeScansHaveTheCpusBits) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  constexpr int64_t kSize = int64_t{1} << 22;
  for (int seed = 0; seed < Seeds(28); ++seed) {
    Random random(11000 + seed);
    const int64_t lines = std::array{1, 4, 130, 70000}[seed % 4];
    const bool columns = seed % 8 >= 4;
    const int64_t length = lines == 70000 ? 300 : 2 * kSize / lines + random.Int(0, 1);
    if (lines == 70000 && seed > 8) continue;
    const ScanCase scan = RandomScan(random, columns ? Shape{length, lines} : Shape{lines, length},
                                     columns ? 0 : 1, random.OneIn(4));
    ASSERT_TRUE(SameBits(RunScan(scan, EnvironmentFor(Backend::kCuda)),
                         RunScan(scan, Environment::Cpu(16))))
        << scan;
  }
}

}  // namespace
}  // namespace upsweep::kernels::test
