// Sizes past 32 bits. They need some 40 GB on a GPU.

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "tests/kernels/backends.h"
#include "upsweep/kernels/histogram.h"
#include "upsweep/kernels/scan.h"

namespace upsweep::kernels::test {
namespace {

using enum DType;

constexpr int64_t k2To32 = int64_t{1} << 32;

class HugeOnGpu : public testing::Test {
 protected:
  void SetUp() override { UPSWEEP_SKIP_WITHOUT_GPU(); }

  // False if the GPU is too small.
  bool Allocate(int64_t input_bytes, int64_t output_bytes) {
    auto ones = Buffer::Filled(input_bytes, 1, gpu_);
    auto output = Buffer::Filled(output_bytes, 0, gpu_);
    if (!ones.ok() || !output.ok()) return false;
    ones_ = *std::move(ones);
    output_ = *std::move(output);
    return true;
  }

  template <class T>
  std::vector<T> Read(int64_t first, int64_t count) const {
    std::vector<T> values(count);
    Require(CopyBytes(values.data(), output_.data<T>() + first, count * sizeof(T), gpu_));
    Synchronize(gpu_);
    return values;
  }

  // Sums ones, and expects no overflow.
  void Sum(const Shape& shape, int axis, DType dtype, const Shape& input_strides = {}) {
    const Placed overflow(kU64, {}, gpu_);
    Require(Scan(Operator::kSum, {.axis = axis},
                 {.input = {ones_.data(), kU8, shape, input_strides},
                  .output = MutableView{output_.data(), dtype, shape},
                  .overflow = overflow.data<uint64_t>()},
                 gpu_));
    EXPECT_EQ(overflow.Fetch()[0], ~uint64_t{0});
  }

  Environment gpu_ = EnvironmentFor(Backend::kCuda);
  Buffer ones_;
  Buffer output_;
};

TEST_F(HugeOnGpu, ALineOfTwoToThe32PlusOne) {
  if (!Allocate(k2To32 + 1, 8 * (k2To32 + 1))) GTEST_SKIP() << "the GPU has too little memory";
  // A stride of 0 takes the kernel for strided lines.
  for (const Shape& strides : {Shape{1}, Shape{0}}) {
    Require(FillBytes(output_.data(), 0, output_.size(), gpu_));
    Sum({k2To32 + 1}, 0, kU64, strides);
    EXPECT_EQ(Read<uint64_t>(k2To32 / 2 - 1, 2), (std::vector<uint64_t>{2147483648, 2147483649}));
    EXPECT_EQ(Read<uint64_t>(k2To32 - 1, 2), (std::vector<uint64_t>{4294967296, 4294967297}));
  }
}

TEST_F(HugeOnGpu, AShapeWhoseProductPassesTwoToThe32) {
  constexpr int64_t kSize = int64_t{65537} * 65536;
  if (!Allocate(kSize, kSize)) GTEST_SKIP() << "the GPU has too little memory";
  Sum({65537, 1, 65536}, 1, kU8);
  constexpr int64_t kPart = int64_t{1} << 26;
  for (int64_t first = 0; first < kSize; first += kPart) {
    const auto part = Read<uint8_t>(first, std::min(kPart, kSize - first));
    ASSERT_EQ(std::ranges::count(part, 1), std::ssize(part)) << first;
  }
}

TEST_F(HugeOnGpu, ABinCountsPastTwoToThe32) {
  if (!Allocate(2 * (k2To32 + 3), 64)) GTEST_SKIP() << "the GPU has too little memory";
  for (const DType dtype : {kU8, kU16}) {
    auto* words = output_.data<int64_t>();
    const HistogramTarget targets[] = {{.bins = Bins::Even(1, Range{0, 1000}),
                                        .edges = reinterpret_cast<double*>(words + 4),
                                        .counts = words,
                                        .outliers = words + 1,
                                        .collapse = reinterpret_cast<uint64_t*>(words + 6)}};
    Require(Histogram({}, {{ones_.data(), dtype, {k2To32 + 3}}, std::nullopt, targets}, gpu_));
    EXPECT_EQ(Read<int64_t>(0, 4), (std::vector<int64_t>{k2To32 + 3, 0, 0, 0}));
  }
}

}  // namespace
}  // namespace upsweep::kernels::test
