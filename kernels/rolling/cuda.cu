// A thread for each leaf. The lanes that fold a run's leaves are neighbours in one warp.

#include "upsweep/kernels/cuda/batches.cuh"
#include "upsweep/kernels/cuda/plane.cuh"
#include "upsweep/kernels/rolling/leaf.h"

namespace upsweep::kernels {
namespace cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarpCells = kWarpSize * kWindowLeaf;
static_assert(kRunLeaves == kWarpSize);

// Along rows a warp's leaves are consecutive, and move together through shared memory. Down
// columns, neighbouring threads have neighbouring columns, and move their own.
struct Staging {
  Format input;
  Format output;
  int cell_size;
};

template <class Fold>
__device__ __forceinline__ Fold FromBefore(const Fold& fold, int distance) {
  return {__shfl_up_sync(kWholeWarp, fold.value, distance),
          __shfl_up_sync(kWholeWarp, fold.count, distance)};
}

template <class Fold>
__device__ __forceinline__ Fold FromAfter(const Fold& fold, int distance) {
  return {__shfl_down_sync(kWholeWarp, fold.value, distance),
          __shfl_down_sync(kWholeWarp, fold.count, distance)};
}

// What the pass needs of the leaves in the lane's run: all so far, or as Complete takes them.
template <bool kFirstPass, class Op, class Fold>
__device__ __forceinline__ Fold FoldRun(const Windows<Op>& all, Fold own, Fold earlier) {
  const int last = (1 << all.cuts.leaf_bits) - 1;
  const int number = Lane() & last;
  UPSWEEP_UNROLL
  for (int distance = 1; distance < kRunLeaves; distance *= 2) {
    if (distance > last) break;
    const Fold before = FromBefore(own, distance);
    if (distance <= number) own = all.Combine(before, own);
    if constexpr (!kFirstPass) {
      const Fold after = FromAfter(earlier, distance);
      if (distance <= last - number) earlier = all.Combine(after, earlier);
    }
  }
  if constexpr (kFirstPass) return own;
  const Fold before = FromBefore(own, 1);
  const Fold after = FromAfter(earlier, 1);
  return all.Combine(number < last ? after : Fold(), number > 0 ? before : Fold());
}

// Rows of f32 have kernels of their own, also for leaves of up to 12.
enum class Kind : uint8_t { kColumns, kRows, kFloatRows, kShortFloatRows };

template <bool kFirstPass, Kind kKind, class Op>
__global__ void __launch_bounds__(kThreads, kFirstPass || sizeof(typename Op::Value) == 4 ? 4
                                            : sizeof(typename Op::Real) == 4              ? 3
                                                                                          : 2)
    WindowKernel(const __grid_constant__ Windows<Op> all, Staging staging) {
  constexpr bool kRows = kKind != Kind::kColumns;
  constexpr int kMost = kKind == Kind::kShortFloatRows ? 12 : kWindowLeaf;
  if constexpr (kKind >= Kind::kFloatRows) staging = {{DType::kF32, 4}, {DType::kF32, 4}, 4};
  using Fold = typename Windows<Op>::Fold;
  const auto thread = static_cast<int>(threadIdx.x);
  const int bits = all.cuts.leaf_bits;
  const int block_runs = kThreads >> bits;
  const int in_block = kRows ? thread >> bits : thread & (block_runs - 1);
  const int number = kRows ? thread - (in_block << bits) : (thread << bits) / kThreads;
  const int64_t item = int64_t{blockIdx.x} * block_runs + in_block;
  const int64_t items = all.runs.size();
  const WindowRun run = all.RunOf(Min(item, items - 1));
  WindowLeaf leaf = all.LeafOf(run, number);
  if (item >= items) leaf = {run.first, 0, 0};

  constexpr int kPlanes = kFirstPass ? 1 : 2;
  const Plane own(SharedAddress(DynamicShared()) +
                      thread / kWarpSize * kPlanes * kWarpCells * staging.cell_size,
                  staging.cell_size);
  const Plane earlier = own.From(kWarpCells);
  const int64_t begin = Shuffle(leaf.first, 0);
  const int end =
      Shuffle(static_cast<int>(run.first + Min<int64_t>(run.left, run.extent) - begin), 31);
  const auto cell = static_cast<int>(leaf.first - begin);
  // Known types are moved a vector at a time, and others with one branch on the type.
  constexpr int kPart = kKind >= Kind::kFloatRows ? 4 : kMost;
  const bool aligned = __all_sync(kWholeWarp, cell % kPart == 0) != 0;
  const auto read = [&]<class Real>(const Plane& plane, Real* x) {
    UPSWEEP_UNROLL
    for (int at = 0; at < kMost; at += kPart) {
      plane.Read<sizeof(Real) == 4>(staging.input, {cell + at, kPart, aligned},
                                    reinterpret_cast<Real(&)[kPart]>(x[at]));
    }
  };
  if constexpr (kRows) {
    if (__all_sync(kWholeWarp, item >= items)) return;
    const Operand input{.data = const_cast<void*>(all.input), .step = 1};
    own.Load(input, staging.input.size, begin, 0, end);
    if (!kFirstPass && __any_sync(kWholeWarp, leaf.earlier != 0)) {
      const int64_t from = begin - all.cuts.window;
      earlier.Load(
          input, staging.input.size, from, static_cast<int>(Max<int64_t>(-from, 0)),
          static_cast<int>(Min<int64_t>(all.slabs.size() - from, kWarpSize * all.cuts.size)));
    }
  }
  const auto between = kFirstPass ? typename Windows<Op>::Between() : all.RunsBefore(run);
  AwaitLoads();
  __syncwarp();

  LeafWindows<Op, kMost> windows;
  typename Op::Real x[kMost];
  if constexpr (!kFirstPass) {
    if constexpr (kRows) {
      read(earlier, x);
    } else {
      windows.Read(all, all.EarlierFirst(leaf), leaf.earlier, x);
    }
    windows.TakeEarlier(all, leaf, x);
  }
  if constexpr (kRows) {
    read(own, x);
  } else {
    windows.Read(all, leaf.first, (1U << leaf.count) - 1, x);
  }
  windows.template TakeOwn<kFirstPass>(all, leaf, x);

  Fold leaves;
  if constexpr (kRows) {
    leaves = FoldRun<kFirstPass>(all, windows.folds.own, windows.folds.earlier);
  } else if (bits > 0) {
    auto* folds = reinterpret_cast<Fold*>(DynamicShared());
    const int slot = (in_block << bits) + number;
    folds[slot] = windows.folds.own;
    folds[kThreads + slot] = windows.folds.earlier;
    __syncthreads();
    folds[thread] = FoldRun<kFirstPass>(all, folds[thread], folds[kThreads + thread]);
    __syncthreads();
    leaves = folds[slot];
  }
  if constexpr (kFirstPass) {
    if (item < items && number == (1 << bits) - 1) all.Summarise(run, leaves);
  } else {
    typename Op::Result results[kMost];
    windows.Complete(all, leaves, between, results);
    if constexpr (kRows) {
      __syncwarp();
      UPSWEEP_UNROLL
      for (int at = 0; at < kMost; at += kPart) {
        if (at >= leaf.count) break;
        own.Write(staging.output, {cell + at, Min(leaf.count - at, kPart), aligned},
                  reinterpret_cast<const typename Op::Result(&)[kPart]>(results[at]));
      }
      __syncwarp();
      own.Store({.data = all.output, .step = 1}, staging.output.size, begin, 0, end);
    } else {
      windows.Write(all, leaf, results);
    }
  }
}

}  // namespace

template <bool kFirstPass, class Op>
absl::Status RunWindows(const Windows<Op>& windows, const Environment& environment) {
  const Format input = Format::Of(windows.input_type);
  const Format output = Format::Of(windows.output_type);
  // A plane of narrower cells would have to hold a whole group of a scan.
  const Staging staging{input, output, std::max({4, input.size, kFirstPass ? 0 : output.size})};
  const bool rows = windows.slabs.inner == 1;
  const int thread_bytes = rows ? (kFirstPass ? 1 : 2) * kWindowLeaf * staging.cell_size
                                : 2 * int{sizeof(typename Windows<Op>::Fold)};
  auto kernel = rows ? WindowKernel<kFirstPass, Kind::kRows, Op>
                     : WindowKernel<kFirstPass, Kind::kColumns, Op>;
  if constexpr (sizeof(typename Op::Real) == 4) {
    if (rows && input.dtype == DType::kF32 && output.dtype == DType::kF32) {
      kernel = windows.cuts.size <= 12 ? WindowKernel<kFirstPass, Kind::kShortFloatRows, Op>
                                       : WindowKernel<kFirstPass, Kind::kFloatRows, Op>;
    }
  }
  return Launch(kernel,
                {CeilDiv<int64_t>(windows.runs.size(), kThreads >> windows.cuts.leaf_bits),
                 kThreads, kThreads * thread_bytes},
                environment, windows, staging);
}

}  // namespace cuda

#define UPSWEEP_WINDOWS_ON_GPU(Op)                                                      \
  template absl::Status cuda::RunWindows<true>(const Windows<Op>&, const Environment&); \
  template absl::Status cuda::RunWindows<false>(const Windows<Op>&, const Environment&)

UPSWEEP_BATCHES_ON_GPU(CountRunsWork);
UPSWEEP_WINDOWS_ON_GPU(Adding<float>);
UPSWEEP_WINDOWS_ON_GPU(Adding<double>);
UPSWEEP_WINDOWS_ON_GPU(Choosing<float>);
UPSWEEP_WINDOWS_ON_GPU(Choosing<double>);

}  // namespace upsweep::kernels
