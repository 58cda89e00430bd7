// Every operator on every type, generated from the library's own tables.

#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "tests/kernels/scan_reference.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels::test {
namespace {

constexpr int64_t kLongest = 3 * kTileSize + kGroupSize + kLeafSize + 1;

// One short of, at and one past: the first two ends of each level, the last leaf and group of the
// level above, and each level's first end inside a later tile.
std::vector<int64_t> BoundaryLengths() {
  std::vector<int64_t> lengths;
  for (const int boundary :
       {1, kLeafSize, 2 * kLeafSize, 8 * kLeafSize, kGroupSize - kLeafSize, kGroupSize,
        kGroupSize + kLeafSize, 2 * kGroupSize, kTileSize / 2, kTileSize - kGroupSize,
        kTileSize - kLeafSize, kTileSize, kTileSize + kLeafSize, kTileSize + kGroupSize,
        2 * kTileSize, 3 * kTileSize, 3 * kTileSize + kGroupSize + kLeafSize}) {
    lengths.insert(lengths.end(), {boundary - 1, boundary, boundary + 1});
  }
  return lengths;
}

class ScanTable : public testing::TestWithParam<std::tuple<Backend, OperatorTraits, DType>> {
 protected:
  void SetUp() override {
    if (std::get<Backend>(GetParam()) == Backend::kCuda) {
      UPSWEEP_SKIP_WITHOUT_GPU();
    }
  }

  static Operator op() { return std::get<OperatorTraits>(GetParam()).op; }
  static DType dtype() { return std::get<DType>(GetParam()); }
  static Environment environment() { return EnvironmentFor(std::get<Backend>(GetParam())); }
};

TEST_P(ScanTable, KeepsItsPromisesAroundEveryBoundary) {
  const ScanCase whole = PlainScan(op(), Random(1).InputFor(op(), dtype(), {kLongest}));
  const ScanReference reference = ReferenceFor(whole);
  const ScanResult on_cpu = RunScan(whole, Environment::Cpu());
  ASSERT_FALSE(reference.overflow);
  for (const int64_t length : BoundaryLengths()) {
    SCOPED_TRACE(length);
    const ScanResult result = RunScan(PlainScan(op(), whole.input.Slice(0, length)), environment());
    ASSERT_TRUE(Agrees(result, reference));
    ASSERT_TRUE(SameBits(result.output, on_cpu.output.Slice(0, length)));
    // A strided line takes other kernels.
    ASSERT_TRUE(SameBits(RunScan(PlainScan(op(), whole.input.Slice(0, length)), environment(),
                                 {.input = {.strides = {2}}}),
                         result));
  }
}

TEST_P(ScanTable, GivesEveryOutputTypeThatHasAMeaning) {
  ScanCase scan = PlainScan(op(), Random(2).InputFor(op(), dtype(), {kGroupSize + 40}));
  const bool integers = !IsFloat(dtype()) && op() <= Operator::kMax;
  for (const DType result_type : kAllDTypes) {
    scan.dtype = result_type;
    SCOPED_TRACE(scan);
    const bool bools = dtype() == DType::kBool && TraitsOf(op()).has_indices;
    const bool allowed = result_type == DType::kBool ? bools : IsFloat(result_type) || integers;
    ASSERT_EQ(CheckOutputType(op(), dtype(), result_type).ok(), allowed);
    if (!allowed) continue;
    const ScanResult result = RunScan(scan, environment());
    ASSERT_TRUE(Agrees(result, ReferenceFor(scan)));
    ASSERT_TRUE(SameBits(result, RunScan(scan, Environment::Cpu())));
  }
}

TEST_P(ScanTable, HasTheSameBitsForAnyBitPatterns) {
  ScanCase scan = PlainScan(op(), Random(3).AnyBits(dtype(), {400, 50}));
  for (const bool skip_nan : {false, true}) {
    scan.options.skip_nan = skip_nan;
    ASSERT_TRUE(SameBits(RunScan(scan, environment()),
                         RunScan(scan, {.instructions = InstructionSet::kPortable})));
  }
}

std::string PairName(Operator op, DType dtype) {
  return std::string(TraitsOf(op).name) + "_" + Name(dtype);
}

INSTANTIATE_TEST_SUITE_P(, ScanTable,
                         testing::Combine(testing::Values(Backend::kCpu, Backend::kCuda),
                                          testing::ValuesIn(kOperators),
                                          testing::ValuesIn(kAllDTypes)),
                         [](const auto& param) {
                           return NameOf(std::get<0>(param.param)) + "_" +
                                  PairName(std::get<1>(param.param).op, std::get<2>(param.param));
                         });

// The same bits are a promise across releases too. Agrees, above, is what shows that they are
// right.
TEST(ScanBits, AreThoseOfTheNumericsVersion) {
  ASSERT_EQ(kNumericsVersion, 2);
  const std::vector<uint64_t> expected = {16919991935661329089U, 12608786683838040797U,
                                          14905530752522467238U, 2690107390768783065U,
                                          1486707320577483008U,  14746447681748491720U};
  std::vector<uint64_t> hashes;
  for (const Operator op : {Operator::kProd, Operator::kLogSumExp, Operator::kRecurrence}) {
    for (const DType dtype : {DType::kF32, DType::kF64}) {
      Random random(5);
      const Tensor input = Tensor::Generate(dtype, {kLongest}, [&](int64_t) {
        const auto step = static_cast<Number>(random.Int(-(1 << 20), 1 << 20));
        return op == Operator::kProd ? 1 + step * 0x1p-26L : step * 0x1p-17L;
      });
      uint64_t hash = 0;
      const ScanResult result = RunScan(PlainScan(op, input), Environment::Cpu());
      for (const uint8_t byte : result.output.bytes) {
        hash = hash * 1000003 + byte;
      }
      hashes.push_back(hash);
    }
  }
  EXPECT_EQ(hashes, expected);
}

// The table's rows are the library's, so this guards them.
TEST(ScanTableSize, IsSevenOperatorsByThirteenTypes) {
  EXPECT_EQ(kOperators.size(), 7U);
  EXPECT_EQ(kAllDTypes.size(), 13U);
}

// Each of four threads has a stream and a layout of its own, and they run side by side.
TEST(ScanRepeatsOnGpu, TheTableGivesTheCpusBitsAHundredTimesOnBusyStreams) {
  UPSWEEP_SKIP_WITHOUT_GPU();
  const auto repeat_table = [](const Shape& shape, int axis, const std::vector<int64_t>& offsets) {
    for (const OperatorTraits& traits : kOperators) {
      for (const DType dtype : kAllDTypes) {
        ScanCase scan = PlainScan(traits.op, Random(4).InputFor(traits.op, dtype, shape));
        scan.options.axis = axis;
        scan.offsets = offsets;
        const ScanResult expected = RunScan(scan, Environment::Cpu());
        for (int repeat = 0; repeat < Seeds(100); ++repeat) {
          ASSERT_TRUE(SameBits(RunScan(scan, EnvironmentFor(Backend::kCuda)), expected)) << scan;
        }
      }
    }
  };
  const std::jthread line([&] { repeat_table({66 * kTileSize + 5}, 0, {}); });
  const std::jthread rows([&] { repeat_table({5, 3 * kTileSize + 1}, 1, {}); });
  const std::jthread columns([&] { repeat_table({5 * kTileSize + 7, 3}, 0, {}); });
  const std::jthread ragged(
      [&] { repeat_table({100000}, 0, {0, 5, 40000, 40000, 41000, 100000}); });
}

}  // namespace
}  // namespace upsweep::kernels::test
