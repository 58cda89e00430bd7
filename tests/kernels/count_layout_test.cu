// A GPU's histogram changes its method at bin counts that depend on the card, and is easily wrong
// for just a few. The layouts are made on the host, so they can be checked without a GPU.

#include <gtest/gtest.h>

#include <cstdint>
#include <optional>

#include "upsweep/kernels/histogram/cuda/count.cuh"

namespace upsweep::kernels::cuda {
namespace {

bool HoldsEverySlot(const CountLayout& layout, int bins, int shared_bytes) {
  const Teams& teams = layout.teams;
  const CounterLayout& counters = layout.counters;
  const int slots = layout.by_value ? kByteValues : bins + kOutlierSlots;
  const bool takes_windows = layout.kind != CountLayout::Kind::kPlain && !layout.by_value;
  const int bits = layout.kind == CountLayout::Kind::kPacked     ? 1 << counters.log_bits
                   : layout.kind == CountLayout::Kind::kWeighted ? 32 * WeightedCounters::kPlanes
                                                                 : 32;
  const int64_t in_block =
      int64_t{counters.window_size} * counters.copies * teams.targets * teams.rows;
  return counters.window_size * (takes_windows ? teams.windows : 1) >= slots &&
         in_block * bits <= int64_t{8} * layout.counter_bytes && layout.bytes < shared_bytes;
}

// Tries every number of bins up to 30,000, and then by growing steps while shared memory is used.
testing::AssertionResult HoldsAnyBins(Targets all, int shared_bytes) {
  for (int bins = 1;; bins += 1 + bins / 30'000) {
    for (int i = 0; i < all.count; ++i) all.of[i].bins = bins;
    const std::optional<CountLayout> layout = LayOutCount(all, {132, shared_bytes});
    if (!layout || (layout->by_value && bins > 1000))
      return testing::AssertionResult(bins > 100) << "no layout for " << bins << " bins";
    if (!HoldsEverySlot(*layout, bins, shared_bytes))
      return testing::AssertionFailure() << bins << " bins in " << shared_bytes << " bytes";
  }
}

TEST(CountLayout, HoldsEverySlotForAnyNumberOfBins) {
  enum Option : uint8_t { kExplicit = 1, kWeighted = 2, kShortRows = 4, kAll = 8 };
  EdgeNotes notes{};
  ExactSum sum{};
  for (const DType dtype : {DType::kU8, DType::kF16, DType::kF32, DType::kF64}) {
    for (const int targets : {1, 2, 5}) {
      for (int options = 0; options < kAll; ++options) {
        const bool has_short_rows = (options & kShortRows) != 0;
        Targets all{.layout = {.samples = {.dtype = dtype},
                               .rows = has_short_rows ? 1000 : 1,
                               .row_size = has_short_rows ? 8000 : 1 << 28},
                    .count = targets};
        for (TargetPlan& plan : all.of) {
          plan.notes = (options & kExplicit) != 0 ? nullptr : &notes;
          plan.edges_per_row = has_short_rows && plan.notes != nullptr ? 1 : 0;
          plan.exact_sums = (options & kWeighted) != 0 ? &sum : nullptr;
        }
        for (const int kibibytes : {64, 99, 163, 227}) {
          EXPECT_TRUE(HoldsAnyBins(all, kibibytes << 10))
              << targets << " of " << Name(dtype) << ", with options " << options;
        }
      }
    }
  }
}

}  // namespace
}  // namespace upsweep::kernels::cuda
