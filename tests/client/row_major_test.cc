#include "client/cli/files/row_major.h"

#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <random>
#include <string>

#include "client/cli/files/array.h"

namespace upsweep::cli {
namespace {

TEST(RowMajorTest, EveryElementLandsInItsPlaceHoweverTheArrayIsCut) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const Dtype dtype = std::array{Dtype::kU8, Dtype::kF16, Dtype::kI32, Dtype::kF64}[trial % 4];
    const size_t size = ElementSize(dtype);
    Shape shape(random() % 5);
    for (int64_t& extent : shape) extent = random() % 8;
    std::string stored(ElementCount(shape) * size, '\0');
    for (char& byte : stored) byte = static_cast<char>(random());

    std::string expected = stored;
    for (int64_t from = 0; from < ElementCount(shape); ++from) {
      int64_t rest = from;
      int64_t to = 0;
      for (const int64_t extent : shape) {
        to = (to * extent) + (rest % extent);
        rest /= extent;
      }
      std::memcpy(&expected[to * size], &stored[from * size], size);
    }

    const absl::StatusOr<Source> source =
        ToRowMajor(SourceOf(*Tensor::FromBytes(dtype, shape, stored)), 1 + (random() % 400));
    ASSERT_TRUE(source.ok()) << source.status();
    std::string actual(expected.size(), '\0');
    ASSERT_TRUE(source->read(0, std::as_writable_bytes(std::span(actual))).ok());
    ASSERT_EQ(actual, expected) << "trial " << trial;
  }
}

}  // namespace
}  // namespace upsweep::cli
