#include "upsweep/kernels/histogram/cuda/count.cuh"

#include <array>
#include <cmath>
#include <span>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/histogram/cuda/locator.cuh"

namespace upsweep::kernels::cuda {
namespace {

using Kind = CountLayout::Kind;

constexpr int kTableBytes = 2 << 16;

// That a multiprocessor holds, in one block or several. Packed counters and weights need more
// registers.
UPSWEEP_INLINE constexpr int ThreadsOf(Kind kind) {
  return kind == Kind::kWeighted ? 512 : kind == Kind::kPacked ? 768 : 1024;
}

// `closing_edge` is the Locator's.
template <class Class, class Batch, class Real>
__device__ __forceinline__ void DecodeSamples(const Targets& all, const Batch& batch,
                                              double closing_edge, Real (&samples)[Batch::kSize]) {
  const bool absolute = all.of[0].absolute;
  Class::Visit(all.layout.samples.dtype, [&]<class T>(T) {
    UPSWEEP_UNROLL
    for (int i = 0; i < Batch::kSize; ++i) {
      const T element = Class::template As<T>(batch.words[i]);
      if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
        // Only just past a closed edge does it matter that an integer is above its f64.
        const Sample sample = SampleOf(element, absolute);
        samples[i] = sample.down == closing_edge ? sample.up : sample.down;
      } else {
        samples[i] = Widen<Real>(element);
      }
    }
  });
  if (!absolute) return;
  UPSWEEP_UNROLL
  for (Real& sample : samples) sample = fabs(sample);
}

// Whether each thread of the warp has a whole batch of one value.
template <class Real, int kSize>
__device__ __forceinline__ bool AreAllEqual(const Real (&samples)[kSize], int count) {
  if (kSize == 1 || !__all_sync(__activemask(), count >= kSize && samples[0] == samples[kSize - 1]))
    return false;
  bool are_equal = true;
  UPSWEEP_UNROLL
  for (const Real sample : samples) are_equal &= sample == samples[0];
  return __all_sync(__activemask(), are_equal);
}

// find(first, slots) sets those of a few samples. All at once would take too many registers.
template <class AnyCounters, class Batch, class TrueSlot, class Find>
__device__ __forceinline__ void AddInParts(const AnyCounters& counters, const Targets& all,
                                           const Batch& batch, const TrueSlot& true_slot,
                                           const Find& find) {
  constexpr int kPart = Min(Batch::kSize, 4);
  UPSWEEP_UNROLL
  for (int first = 0; first < Batch::kSize; first += kPart) {
    int slots[kPart];
    find(first, slots);
    if constexpr (std::is_same_v<AnyCounters, WeightedCounters>) {
      double weights[kPart];
      Decode<false>(all.layout.weights.dtype, weights, [&](auto& elements) {
        UPSWEEP_UNROLL
        for (int i = 0; i < kPart; ++i)
          elements[i] =
              uint64_t{batch.weights.high[first + i]} << 32 | batch.weights.low[first + i];
      });
      counters.Add(batch.count - first, slots, weights, true_slot);
    } else {
      counters.Add(batch.count - first, slots);
    }
  }
}

// The greatest ExponentField among some finite weights from all along the block's rows.
__device__ __forceinline__ int GuessLargestField(const Targets& all, const Teams& teams,
                                                 const Member& member) {
  __shared__ int largest;
  if (threadIdx.x == 0) largest = 0;
  __syncthreads();
  const SampleLayout& layout = all.layout;
  const int64_t sample = member.row * layout.row_size + layout.row_size / teams.size * member.rank;
  const int field = ExponentField(LoadAs<double>(layout.weights.data, layout.weights.dtype,
                                                 layout.OffsetOf(layout.weights, sample)));
  if (field < 2047) atomicMax(&largest, field);
  __syncthreads();
  return largest > 0 ? largest : ExponentField(1);
}

template <class Class, Kind kKind>
__global__ void __launch_bounds__(ThreadsOf(kKind), 1)
    CountKernel(const __grid_constant__ Targets all, const __grid_constant__ CountLayout layout) {
  using Real = typename Class::Real;
  const uint32_t base = SharedAddress(DynamicShared());
  const Teams& teams = layout.teams;
  const Member member(all, teams);
  const TargetPlan& plan = all.of[member.target];
  for (int at = 16 * threadIdx.x; at < layout.counter_bytes; at += 16 * blockDim.x) {
    Shared<uint4>(base + at).Set({});
  }

  // Rows that share their edges also share the work of caching them.
  const int own_row = plan.edges_per_row != 0 ? member.row_in_block : 0;
  const auto rows = static_cast<int>(
      Min<int64_t>(teams.rows, all.layout.rows - (member.row - member.row_in_block)));
  const int helper = (member.row_in_block - own_row) * teams.size + member.rank;
  const int helpers = (plan.edges_per_row != 0 ? 1 : rows) * teams.size;
  Locator<Real> locator(
      plan, member.row,
      base + layout.counter_bytes +
          (own_row * teams.targets + member.target_in_block) * layout.threshold_bytes,
      base + layout.guides_start + member.target_in_block * 2 * (layout.guide_cells + 2),
      plan.edges_per_row != 0 ? 0 : layout.guide_cells,
      kKind == Kind::kPlain || (kKind == Kind::kWeighted && layout.threshold_bytes != 0));
  const bool by_value = Class::kSize == 1 && kKind != Kind::kPacked && layout.by_value;
  if (member.works && !by_value) locator.CacheThresholds(helper, helpers);
  __syncthreads();
  if (layout.guide_cells > 0) {
    if (member.works) locator.MakeGuide(helper, helpers);
    __syncthreads();
  }

  const bool by_table = Class::kSize == 2 && kKind == Kind::kPlain && layout.by_table;
  const uint32_t table = base + layout.bytes - kTableBytes;
  if (by_table) {
    constexpr int kAtOnce = 4;
    UPSWEEP_NO_UNROLL
    for (uint32_t first = threadIdx.x; first < kTableBytes / 2;
         first += kAtOnce * ThreadsOf(kKind)) {
      SampleBatch<Class, kAtOnce> values;
      UPSWEEP_UNROLL
      for (int i = 0; i < kAtOnce; ++i) values.words[i] = first + i * ThreadsOf(kKind);
      Real samples[kAtOnce];
      DecodeSamples<Class>(all, values, 0, samples);
      int slots[kAtOnce];
      locator.Locate(samples, slots);
      UPSWEEP_UNROLL
      for (int i = 0; i < kAtOnce; ++i) Shared<uint16_t>(table + 2 * values.words[i]).Set(slots[i]);
    }
    __syncthreads();
  }

  const int field = kKind == Kind::kWeighted ? GuessLargestField(all, teams, member) : 0;
  const auto counters_for = [&](const TargetPlan& target) {
    if constexpr (kKind == Kind::kWeighted) {
      return WeightedCounters(target, teams, layout.counters, member, base, field);
    } else {
      return std::conditional_t<kKind == Kind::kPacked, PackedCounters, Counters>(
          target, teams, layout.counters, member, base);
    }
  };
  auto counters = counters_for(plan);
  const auto true_slot = [&](int slot) {
    if (!by_value) return slot;
    return Binner<float>(plan, member.row)
        .SlotOf(LoadAs<double>(&slot, all.layout.samples.dtype, 0));
  };
  const double closing_edge = Class::kSize == 8 ? locator.ClosingEdge() : 0;
  const auto count = [&]<class Batch>(const Batch& batch) {
    if (by_value) {
      return AddInParts(counters, all, batch, true_slot, [&](int first, auto& slots) {
        UPSWEEP_UNROLL
        for (int& slot : slots) slot = batch.words[first++] % kByteValues;
      });
    }
    if (by_table) {
      return AddInParts(counters, all, batch, true_slot, [&](int first, auto& slots) {
        UPSWEEP_UNROLL
        for (int& slot : slots)
          slot = Shared<uint16_t>(table + 2 * (batch.words[first++] & 0xffff)).Get();
      });
    }
    Real samples[Batch::kSize];
    DecodeSamples<Class>(all, batch, closing_edge, samples);
    if constexpr (kKind == Kind::kPacked) {
      if (AreAllEqual(samples, batch.count)) {
        int slot[1];
        locator.Locate(samples, slot);
        return counters.AddRun(*slot, Batch::kSize);
      }
    }
    AddInParts(counters, all, batch, true_slot,
               [&](int first, auto& slots) { locator.Locate(samples + first, slots); });
  };
  if (member.works) {
    ForBatches<Class, kKind == Kind::kWeighted, kKind == Kind::kPacked ? 2 : 3>(
        all, teams, member, layout.weight_size, count);
    if constexpr (kKind == Kind::kPacked) counters.Release();
  }
  __syncthreads();
  if constexpr (kKind == Kind::kPacked) {
    if (member.works) counters.Flush();
  } else {
    // Only now are there registers for it.
    const TargetPlan kept = KeptPlan(plan);
    const auto finished = counters_for(kept);
    if (!member.works) return;
    const int lines = by_value ? kByteValues : finished.slots();
    if constexpr (kKind == Kind::kWeighted) {
      finished.Flush(lines, true_slot);
    } else {
      finished.ForLines(lines, [&](int slot, uint64_t sum) {
        if (sum != 0 || !by_value) finished.Deliver(true_slot(slot), sum);
      });
    }
  }
}

// What a layout depends on.
struct Needs {
  explicit Needs(const Targets& all) : targets(all.count) {
    for (const TargetPlan& plan : std::span(all.of, all.count)) {
      slots = std::max(slots, plan.bins + kOutlierSlots);
      has_explicit_edges = has_explicit_edges || plan.notes == nullptr;
      edges_per_row = edges_per_row || plan.edges_per_row != 0;
      int exponent = 0;
      look_sharp = look_sharp && plan.notes != nullptr && !plan.automatic && plan.low == 0 &&
                   std::frexp(plan.high / plan.bins, &exponent) == 0.5 && exponent <= 1;
    }
  }

  int targets;
  int slots = 0;
  bool has_explicit_edges = false;
  bool edges_per_row = false;
  // Only the GPU knows for sure.
  bool look_sharp = true;
};

}  // namespace

std::optional<CountLayout> LayOutCount(const Targets& all, const DeviceLimits& limits) {
  const SampleLayout& samples = all.layout;
  const Needs needs(all);
  const bool weighted = all.of[0].exact_sums != nullptr;
  const auto size = static_cast<int>(SizeOf(samples.samples.dtype));
  // Sums that are made by value cannot be rounded in their block, which costs much for each bin.
  const bool values_pay =
      weighted ? needs.slots > kByteValues && samples.row_size / needs.slots >= kWeightsForEachSlot
               : samples.row_size >= 8 * kByteValues;
  CountLayout layout{.kind = weighted ? Kind::kWeighted : Kind::kPlain,
                     .by_value = size == 1 && values_pay,
                     .weight_size = static_cast<int>(SizeOf(samples.weights.dtype))};
  const int slots = layout.by_value ? kByteValues : needs.slots;
  if (all.of[0].repeats != nullptr || samples.row_size < std::max(slots / 4, 1))
    return std::nullopt;

  // First, how much of which targets a block can hold.
  const bool guided = needs.has_explicit_edges && !layout.by_value && slots < UINT16_MAX;
  const int room = limits.shared_bytes - 1024;
  const int least_guide = guided ? std::min(2 * slots, room / 8) : 0;
  const int real_size =
      VisitDType(samples.samples.dtype, []<class T>(T) { return sizeof(GuessType<T>); });
  const int64_t plain_bytes =
      int64_t{slots} * (4 + (layout.by_value ? 0 : real_size)) + least_guide + 64;
  int64_t line_bits = weighted ? 32 * WeightedCounters::kPlanes : 32;
  if (!weighted && plain_bytes * std::min(all.count, kLeastPlainTargets) > room &&
      (!guided || plain_bytes > room)) {
    layout.kind = Kind::kPacked;
    layout.counters.log_bits = int64_t{slots} * 2 * all.count <= room - least_guide ? 4 : 3;
    line_bits = 1 << layout.counters.log_bits;
  }
  // With weights, thresholds are cached only where that takes no further pass.
  const bool caches =
      !layout.by_value &&
      (weighted ? (plain_bytes + slots * (line_bits / 8 - 4) + 256) * all.count < room
                : layout.kind == Kind::kPlain);
  layout.threshold_bytes = caches ? CeilDiv(slots * real_size, 8) * 8 : 0;
  const int64_t slot_bytes = CeilDiv<int64_t>(slots * line_bits, 32) * 4 + 32;
  const int others = layout.threshold_bytes + least_guide + 16;
  // Plain counters know no windows, and were chosen only because they fit.
  const int windows = layout.kind == Kind::kPlain
                          ? 1
                          : static_cast<int>(CeilDiv<int64_t>(slot_bytes, room - others - 256));
  if (windows > (weighted           ? kMostWeightedWindows
                 : needs.look_sharp ? kMostSharpWindows
                                    : kMostWindows))
    return std::nullopt;
  layout.counters.window_size = windows == 1 ? slots : CeilDiv(slots, 8 * windows) * 8;
  layout.counters.lines =
      1 + CeilDiv<int64_t>(layout.counters.window_size * std::min<int64_t>(line_bits, 32), 32);
  const int one = layout.counters.lines * static_cast<int>(std::max<int64_t>(line_bits / 8, 4));
  const int targets =
      CeilDiv(all.count, CeilDiv(all.count, std::clamp(room / (one + others), 1, all.count)));

  const int most_threads = ThreadsOf(layout.kind);
  // Short rows get small blocks, so that some can load while others start or end.
  int threads = samples.row_size * targets >= kLongRow ? most_threads : most_threads / 4;
  const auto share = [&] {
    return room / (most_threads / threads) - (threads < most_threads ? 1024 : 0) -
           (layout.by_table ? kTableBytes : 0);
  };
  while (threads < most_threads && targets * (one + others) > share()) threads *= 2;
  const int for_each_row = targets * (one + (needs.edges_per_row ? layout.threshold_bytes : 0));
  const int most_rows = 1 + std::max(share() - targets * (one + others), 0) / for_each_row;
  Teams& teams = layout.teams =
      Teams::For(samples, all.count, targets, threads, most_rows, windows);
  teams.SplitRows(samples, limits.multiprocessors * (most_threads / threads),
                  int64_t{kBlockOverhead} * teams.size + 8 * layout.counters.window_size);
  layout.counters.stores =
      samples.first && teams.blocks_in_row == 1 && layout.kind != Kind::kPacked && !layout.by_value;
  layout.counters.rounds = layout.counters.stores && weighted && samples.last;

  // Then the guides and the copies get what is left, as far as they repay their making.
  const int64_t team_samples = samples.row_size / teams.blocks_in_row;
  layout.by_table = size == 2 && layout.kind == Kind::kPlain && teams.size == most_threads &&
                    team_samples >= kSamplesForTable && one + others + kTableBytes <= share();
  layout.threshold_rows = needs.edges_per_row ? teams.rows : 1;
  const int thresholds = layout.threshold_rows * targets * layout.threshold_bytes;
  layout.counter_bytes = teams.rows * targets * one;
  if (guided) {
    const int fits = (share() - thresholds - layout.counter_bytes - 16) / (2 * targets) - 2;
    const int64_t worthwhile =
        std::min<int64_t>(kGuideCellsForEachSlot * slots,
                          (layout.by_table ? kTableBytes / 2 : team_samples * teams.rows) / 32);
    layout.guide_cells =
        std::min<int64_t>(fits, worthwhile) >= 2 ? std::min<int64_t>(fits, worthwhile) : 0;
  }
  const int guides = guided ? targets * 2 * (layout.guide_cells + 2) : 0;
  int& copies = layout.counters.copies = 1;
  while (layout.kind != Kind::kPacked && 2 * copies * targets <= kWarpSize &&
         2 * copies <= teams.size &&
         2 * layout.counter_bytes + thresholds + guides + 16 <= share() &&
         int64_t{16} * copies * layout.counters.lines <= team_samples) {
    copies *= 2;
    layout.counter_bytes *= 2;
  }
  layout.counter_bytes = CeilDiv(layout.counter_bytes, 16) * 16;
  layout.guides_start = layout.counter_bytes + thresholds;
  layout.bytes = layout.guides_start + guides + (layout.by_table ? kTableBytes : 0);
  return layout;
}

absl::Status Count(const Targets& all, const CountLayout& layout, const Environment& environment) {
  return VisitDType(all.layout.samples.dtype, [&]<class T>(T) {
    constexpr std::array kKernels = {CountKernel<ClassOf<T>, Kind::kPlain>,
                                     CountKernel<ClassOf<T>, Kind::kPacked>,
                                     CountKernel<ClassOf<T>, Kind::kWeighted>};
    return Launch(kKernels[static_cast<size_t>(layout.kind)],
                  {layout.teams.blocks(all.layout), layout.teams.threads(), layout.bytes},
                  environment, all, layout);
  });
}

}  // namespace upsweep::kernels::cuda
