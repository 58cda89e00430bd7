// The steps of plan.h around the counting, for several targets at once.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/histogram/backends.h"
#include "upsweep/kernels/histogram/binner.h"
#include "upsweep/kernels/histogram/cuda/count.cuh"
#include "upsweep/kernels/histogram/cuda/teams.cuh"
#include "upsweep/kernels/histogram/cuda/tuning.h"

namespace upsweep::kernels::cuda {
namespace {

constexpr int kThreads = 256;

// The kernels that take one of these give each target the same number of blocks.
struct TargetThread {
  __device__ __forceinline__ explicit TargetThread(const Targets& all)
      : plan(all.of[blockIdx.x % all.count]),
        number(int64_t{blockIdx.x / all.count} * kThreads + threadIdx.x),
        threads(int64_t{gridDim.x / all.count} * kThreads) {}

  template <class Visit>
  __device__ __forceinline__ void ForEach(int64_t count, const Visit& visit) const {
    for (int64_t i = number; i < count; i += threads) visit(i);
  }

  const TargetPlan& plan;
  int64_t number;
  int64_t threads;
};

// A launch costs as much as one block takes over a few edges for each thread.
UPSWEEP_INLINE bool SettlesAtOnce(const TargetPlan& plan) {
  return plan.notes != nullptr && !plan.automatic && plan.bins <= 4 * kThreads;
}

__device__ __forceinline__ void SettleAnyEdge(const Targets& all, const TargetPlan& plan,
                                              const EvenEdges& edges, int64_t row, int32_t i) {
  const bool in_f32 =
      VisitDType(all.layout.samples.dtype, []<class T>(T) { return sizeof(GuessType<T>) == 4; });
  in_f32 ? SettleEdge<float>(plan, edges, row, i) : SettleEdge<double>(plan, edges, row, i);
}

__global__ void __launch_bounds__(kThreads)
    ClearKernel(const __grid_constant__ Targets all, bool clears_counts, bool clears_sums) {
  const TargetThread thread(all);
  const TargetPlan& plan = thread.plan;
  const auto clear = [&](void* words, int64_t count) {
    thread.ForEach(count, [&](int64_t i) { static_cast<uint64_t*>(words)[i] = 0; });
  };
  const int64_t cells = plan.rows * plan.bins;
  if (clears_counts) {
    clear(plan.counts, cells);
    clear(plan.outliers, plan.rows * kOutlierSlots);
  }
  if (clears_sums) {
    clear(plan.weight_sums, cells);
    clear(plan.exact_sums, cells * (sizeof(ExactSum) / sizeof(uint64_t)));
  }
  constexpr uint64_t kOnes = ~uint64_t{0};
  if (thread.number == 0) *plan.collapse = kOnes;
  if (plan.notes == nullptr) {
    return thread.ForEach(plan.bins + 1, [&](int64_t i) { plan.edges[i] = plan.given_edges[i]; });
  }
  thread.ForEach(plan.edge_rows(),
                 [&](int64_t row) { plan.notes[row] = {kOnes, kOnes, kOnes, kOnes, kOnes}; });
  if (!SettlesAtOnce(plan) || thread.number >= kThreads) return;
  const EvenEdges edges(plan, 0);
  __syncthreads();
  for (int32_t i = threadIdx.x; i <= plan.bins; i += kThreads) TryNumPyEdge(plan, edges, 0, i);
  __syncthreads();
  for (int32_t i = threadIdx.x; i <= plan.bins; i += kThreads)
    SettleAnyEdge(all, plan, edges, 0, i);
}

template <class Class>
__global__ void __launch_bounds__(kThreads, 4)
    RangeKernel(const __grid_constant__ Targets all, const Teams teams) {
  const Member member(all, teams);
  const TargetPlan& plan = all.of[member.target];
  const bool absolute = plan.absolute;
  Span span;
  if (!member.works || !plan.automatic) {
  } else if (plan.repeats != nullptr) {
    for (int64_t i = member.first; i < kByteValues; i += teams.blocks_in_row * teams.size) {
      const auto value = LoadAs<double>(plan.data, all.layout.samples.dtype, i);
      if (plan.repeats[i] != 0) span.Cover(SampleOf(value, absolute));
    }
  } else {
    float low = kInfinity;
    float high = -kInfinity;
    ForBatches<Class, false>(all, teams, member, 0, [&]<class Batch>(const Batch& batch) {
      Class::Visit(all.layout.samples.dtype, [&]<class T>(T) {
        UPSWEEP_UNROLL
        for (int i = 0; i < Batch::kSize; ++i) {
          const T element =
              Class::template As<T>(i < batch.count ? +batch.words[i] : +batch.words[0]);
          if constexpr (std::is_same_v<typename Class::Real, float>) {
            float x = GuessValue(element, absolute);
            // An infinity becomes NaN, which the next two pass over.
            if constexpr (kIsFloat<T>) x = fmaf(x, 0, x);
            low = fminf(low, x);
            high = fmaxf(high, x);
          } else {
            span.Cover(SampleOf(element, absolute));
          }
        }
      });
    });
    span.Cover({low, high});
  }
  for (int distance = teams.targets; distance < kWarpSize; distance *= 2) {
    const Span other = Shuffle(span, Lane() + distance);
    const bool in_team =
        Lane() + distance < kWarpSize && member.rank + distance / teams.targets < teams.size;
    if (in_team) span.Cover({other.low, other.high});
  }
  if (member.works && (Lane() < teams.targets || member.rank == 0)) plan.NoteSpan(member.row, span);
}

template <bool kSettles>
__global__ void __launch_bounds__(kThreads) EdgeKernel(const __grid_constant__ Targets all) {
  const TargetThread thread(all);
  const TargetPlan& plan = thread.plan;
  if (plan.notes == nullptr || SettlesAtOnce(plan)) return;
  thread.ForEach(plan.edge_rows() * (plan.bins + 1), [&](int64_t number) {
    const int64_t row = Quotient(number, plan.bins + 1);
    const auto i = static_cast<int32_t>(number - row * (plan.bins + 1));
    const EvenEdges edges(plan, row);
    kSettles ? SettleAnyEdge(all, plan, edges, row, i) : TryNumPyEdge(plan, edges, row, i);
  });
}

// Counts in global memory: for very many bins, rows with few samples for each, and repeats.
template <class T>
__global__ void __launch_bounds__(kThreads)
    ScatterKernel(const __grid_constant__ Targets all, const Teams teams) {
  const Member member(all, teams);
  const TargetPlan plan = KeptPlan(all.of[member.target]);
  if (!member.works) return;
  const SampleLayout& layout = all.layout;
  const Binner<T> binner(plan, member.row);
  // Equal samples in a row cost one atomic.
  int32_t held_slot = 0;
  uint64_t held = 0;
  const auto flush = [&] {
    if (held != 0) AtomicAdd(plan.CounterOf(member.row, held_slot), held);
    held = 0;
  };
  for (int64_t i = member.first; i < layout.row_size; i += teams.blocks_in_row * teams.size) {
    const int64_t sample = member.row * layout.row_size + i;
    const int32_t slot =
        binner.SlotOf(static_cast<const T*>(plan.data)[layout.OffsetOf(layout.samples, sample)]);
    if (slot != held_slot) flush();
    held_slot = slot;
    held += plan.repeats != nullptr ? plan.repeats[sample] : 1;
    if (plan.exact_sums != nullptr) plan.AddWeight(member.row, slot, layout.WeightOf(sample));
  }
  flush();
}

__global__ void __launch_bounds__(kThreads) RoundKernel(const __grid_constant__ Targets all) {
  const TargetThread thread(all);
  thread.ForEach(thread.plan.rows * thread.plan.bins,
                 [&](int64_t bin) { thread.plan.RoundWeights(bin); });
}

template <class T>
absl::Status Run(const Targets& all, const DeviceLimits& limits, const Environment& environment) {
  const SampleLayout& layout = all.layout;
  const std::span plans(all.of, all.count);
  // For a kernel with work(plan) items for each target. It is not launched if none has any.
  const auto for_targets = [&](auto kernel, const auto& work, const auto&... arguments) {
    int64_t most = 0;
    for (const TargetPlan& plan : plans) most = std::max<int64_t>(most, work(plan));
    const int64_t blocks =
        std::min<int64_t>(CeilDiv<int64_t>(most, kThreads), 16 * limits.multiprocessors);
    return Launch(kernel, {blocks * all.count, kThreads}, environment, all, arguments...);
  };
  const auto for_samples = [&](auto kernel, int blocks_to_hold) {
    Teams teams = Teams::For(layout, all.count, all.count, kThreads, kThreads, 1);
    teams.SplitRows(layout, blocks_to_hold * limits.multiprocessors, kBlockOverhead * teams.size);
    return Launch(kernel, {teams.blocks(layout), teams.threads()}, environment, all, teams);
  };
  const std::optional<CountLayout> count = LayOutCount(all, limits);
  const bool has_samples = layout.row_size > 0;
  const bool has_sums = plans[0].exact_sums != nullptr && !(count && count->counters.rounds);

  if (layout.first) {
    const bool clears_counts = !count || !count->counters.stores;
    const auto words = [&](const TargetPlan& plan) {
      const int64_t in_bin = has_sums ? 8 : clears_counts ? 1 : 0;
      return std::max<int64_t>(plan.rows * (1 + in_bin * plan.bins), plan.bins + 1);
    };
    UPSWEEP_RETURN_IF_ERROR(for_targets(ClearKernel, words, clears_counts, has_sums));
    if (has_samples && std::ranges::any_of(plans, &TargetPlan::automatic)) {
      UPSWEEP_RETURN_IF_ERROR(for_samples(RangeKernel<ClassOf<T>>, 4));
    }
    const auto edges = [](const TargetPlan& plan) {
      return plan.notes == nullptr || SettlesAtOnce(plan) ? 0 : plan.edge_rows() * (plan.bins + 1);
    };
    UPSWEEP_RETURN_IF_ERROR(for_targets(EdgeKernel<false>, edges));
    UPSWEEP_RETURN_IF_ERROR(for_targets(EdgeKernel<true>, edges));
  }
  if (has_samples) {
    UPSWEEP_RETURN_IF_ERROR(count ? Count(all, *count, environment)
                                  : for_samples(ScatterKernel<T>, 8));
  }
  return for_targets(RoundKernel, [&](const TargetPlan& plan) {
    return layout.last && has_sums ? plan.rows * plan.bins : 0;
  });
}

}  // namespace

absl::Status RunHistograms(const SampleLayout& layout, std::span<const TargetPlan> plans,
                           const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const DeviceLimits limits, CurrentDeviceLimits());
  while (!plans.empty()) {
    Targets all{layout, static_cast<int>(std::min<size_t>(plans.size(), Targets::kMost))};
    std::ranges::copy(plans.first(all.count), all.of);
    plans = plans.subspan(all.count);
    UPSWEEP_RETURN_IF_ERROR(VisitDType(
        layout.samples.dtype, [&]<class T>(T) { return Run<T>(all, limits, environment); }));
  }
  return absl::OkStatus();
}

}  // namespace upsweep::kernels::cuda
