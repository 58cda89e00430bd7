#include <algorithm>
#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/cuda/sweep.cuh"
#include "upsweep/kernels/cuda/tuning.h"
#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/histogram/backends.h"
#include "upsweep/kernels/histogram/binner.h"

namespace upsweep::kernels::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kCountThreads = 1024;

__device__ __forceinline__ int64_t ThreadInGrid() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

// One of the `threads` threads that share a row.
struct RowShare {
  int64_t row;
  int64_t thread;
  int64_t threads;
};

// Calls visit(element, sample) for the thread's samples. Without kNumbered, `sample` may be wrong.
template <class T, bool kNumbered, class Visit>
__device__ __forceinline__ void ForSamples(const HistogramPlan& plan, const RowShare& share,
                                           const Visit& visit) {
  const auto* data = static_cast<const T*>(plan.samples.data);
  const int64_t first = share.row * plan.row_size;
  if constexpr (!kNumbered) {
    if (plan.samples.step == 1 && share.threads >= kWarpSize &&
        plan.extents.of[plan.extents.rank - 1] >= plan.row_size) {
      data += plan.OffsetOf(plan.samples, first);
      Sweep(
          data, plan.row_size, share.thread, share.threads,
          [&](const auto& chunk) {
            UPSWEEP_UNROLL
            for (const T element : chunk) visit(element, first);
          },
          [&](int64_t i) { visit(data[i], first); });
      return;
    }
  }
  constexpr int kInFlight = 4;
  for (int64_t at = share.thread; at < plan.row_size; at += kInFlight * share.threads) {
    T elements[kInFlight] = {};
    UPSWEEP_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t i = at + k * share.threads;
      if (i < plan.row_size) elements[k] = data[plan.OffsetOf(plan.samples, first + i)];
    }
    UPSWEEP_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t i = at + k * share.threads;
      if (i < plan.row_size) visit(elements[k], first + i);
    }
  }
}

__device__ __forceinline__ RowShare ShareByThreads(int64_t threads_per_row) {
  const int64_t row = Quotient(ThreadInGrid(), threads_per_row);
  return {row, ThreadInGrid() - row * threads_per_row, threads_per_row};
}

template <class T>
__global__ void RangeKernel(const __grid_constant__ HistogramPlan plan, int64_t threads_per_row) {
  const RowShare share = ShareByThreads(threads_per_row);
  if (share.row >= plan.rows) return;
  Span span;
  if (plan.repeats == nullptr) {
    ForSamples<T, false>(plan, share,
                         [&](T element, int64_t) { span.Cover(SampleOf(element, plan.absolute)); });
  } else {
    ForSamples<T, true>(plan, share, [&](T element, int64_t sample) {
      if (plan.repeats[sample] != 0) span.Cover(SampleOf(element, plan.absolute));
    });
  }
  if (threads_per_row >= kWarpSize) {
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const Span other = Shuffle(span, Lane() ^ distance);
      span.Cover({other.low, other.high});
    }
    if (Lane() != 0) return;
  }
  plan.NoteSpan(share.row, span);
}

template <class Real, bool kSettles>
__global__ void EdgeKernel(const __grid_constant__ HistogramPlan plan) {
  const RowShare share = ShareByThreads(plan.bins + 1);
  if (share.row >= plan.edge_rows()) return;
  const EvenEdges edges(plan, share.row);
  if constexpr (kSettles) {
    SettleEdge<Real>(plan, edges, share.row, static_cast<int32_t>(share.thread));
  } else {
    TryNumPyEdge(plan, edges, share.row, static_cast<int32_t>(share.thread));
  }
}

// Counts in global memory: for many bins, short rows, weights and repeats.
template <class T>
__global__ void ScatterKernel(const __grid_constant__ HistogramPlan plan, int64_t threads_per_row) {
  const RowShare share = ShareByThreads(threads_per_row);
  if (share.row >= plan.rows) return;
  const Binner<T> binner(plan, share.row);
  // Equal samples in a row cost one atomic.
  int32_t held_slot = 0;
  uint64_t held = 0;
  const auto flush = [&] {
    if (held != 0) AtomicAdd(plan.CounterOf(share.row, held_slot), held);
    held = 0;
  };
  ForSamples<T, true>(plan, share, [&](T element, int64_t sample) {
    const int32_t slot = binner.SlotOf(element);
    if (slot != held_slot) flush();
    held_slot = slot;
    held += plan.repeats != nullptr ? plan.repeats[sample] : 1;
    if (plan.exact_sums != nullptr) plan.AddWeight(share.row, slot, sample);
  });
  flush();
}

// Blocks are numbered by window first, so that those that read the same samples run together.
struct CountLayout {
  int windows;
  int window_size;
  int64_t blocks_per_window;
};

// Counts one window of a row's slots in shared memory.
template <class T>
__global__ void __launch_bounds__(kCountThreads)
    CountKernel(const __grid_constant__ HistogramPlan plan, const CountLayout layout) {
  extern __shared__ uint32_t counters[];
  const auto first_slot = static_cast<int32_t>(blockIdx.x % layout.windows) * layout.window_size;
  const int64_t block = blockIdx.x / layout.windows;
  const RowShare share{block / layout.blocks_per_window,
                       block % layout.blocks_per_window * blockDim.x + threadIdx.x,
                       layout.blocks_per_window * blockDim.x};
  for (int i = threadIdx.x; i < layout.window_size; i += blockDim.x) counters[i] = 0;
  __syncthreads();
  const Binner<T> binner(plan, share.row);
  ForSamples<T, false>(plan, share, [&](T element, int64_t) {
    const auto i = static_cast<uint32_t>(binner.SlotOf(element) - first_slot);
    if (i < static_cast<uint32_t>(layout.window_size)) atomicAdd(&counters[i], 1);
  });
  __syncthreads();
  for (int i = threadIdx.x; i < layout.window_size; i += blockDim.x) {
    if (counters[i] != 0) AtomicAdd(plan.CounterOf(share.row, first_slot + i), counters[i]);
  }
}

__global__ void RoundKernel(const __grid_constant__ HistogramPlan plan) {
  if (ThreadInGrid() < plan.rows * plan.bins) plan.RoundWeights(ThreadInGrid());
}

Grid GridFor(int64_t threads) { return {CeilDiv<int64_t>(threads, kThreads), kThreads}; }

// Enough to fill the GPU, with several samples each: one, or whole warps.
int64_t ThreadsPerRow(const HistogramPlan& plan, const DeviceLimits& limits) {
  if (plan.row_size < kWarpSize / 2) return 1;
  const int64_t warps = std::min(CeilDiv<int64_t>(plan.row_size, 8 * kWarpSize),
                                 CeilDiv<int64_t>(64 * limits.multiprocessors, plan.rows));
  return warps * kWarpSize;
}

template <class T>
absl::Status Count(const HistogramPlan& plan, const DeviceLimits& limits,
                   const Environment& environment) {
  const int slots = plan.bins + kOutlierSlots;
  CountLayout layout{CeilDiv<int>(slots, limits.shared_bytes / sizeof(uint32_t))};
  if (plan.exact_sums != nullptr || plan.repeats != nullptr || layout.windows > kMaxBinWindows ||
      plan.row_size < std::max(kThreads, slots / 4)) {
    const int64_t threads = ThreadsPerRow(plan, limits);
    return Launch(ScatterKernel<T>, GridFor(plan.rows * threads), environment, plan, threads);
  }
  layout.window_size = CeilDiv(slots, layout.windows);
  const int threads = plan.row_size < 16 * kCountThreads ? kThreads : kCountThreads;
  const int64_t to_fill =
      std::max<int64_t>(limits.multiprocessors / (plan.rows * layout.windows), 1);
  // No block's share may overflow a 32-bit counter.
  layout.blocks_per_window =
      std::max(std::min(to_fill, CeilDiv<int64_t>(plan.row_size, 16 * threads)),
               CeilDiv(plan.row_size, int64_t{1} << 31));
  return Launch(CountKernel<T>,
                {plan.rows * layout.windows * layout.blocks_per_window, threads,
                 static_cast<int>(layout.window_size * sizeof(uint32_t))},
                environment, plan, layout);
}

template <class T>
absl::Status Run(const HistogramPlan& plan, const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const DeviceLimits limits, CurrentDeviceLimits());
  if (plan.automatic && plan.row_size > 0) {
    const int64_t threads = ThreadsPerRow(plan, limits);
    UPSWEEP_RETURN_IF_ERROR(
        Launch(RangeKernel<T>, GridFor(plan.rows * threads), environment, plan, threads));
  }
  if (plan.makes_edges) {
    const Grid grid = GridFor(plan.edge_rows() * (plan.bins + 1));
    UPSWEEP_RETURN_IF_ERROR(Launch(EdgeKernel<double, false>, grid, environment, plan));
    UPSWEEP_RETURN_IF_ERROR(Launch(EdgeKernel<GuessType<T>, true>, grid, environment, plan));
  }
  if (plan.row_size > 0) UPSWEEP_RETURN_IF_ERROR(Count<T>(plan, limits, environment));
  if (!plan.rounds_weights) return absl::OkStatus();
  return Launch(RoundKernel, GridFor(plan.rows * plan.bins), environment, plan);
}

}  // namespace

absl::Status RunHistogram(const HistogramPlan& plan, const Environment& environment) {
  return VisitDType(plan.samples.dtype, [&]<class T>(T) { return Run<T>(plan, environment); });
}

}  // namespace upsweep::kernels::cuda
