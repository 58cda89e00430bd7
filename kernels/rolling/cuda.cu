// A thread for each leaf. The lanes that fold a run's leaves are neighbours in one warp.

#include "upsweep/kernels/cuda/batches.cuh"
#include "upsweep/kernels/rolling/work.h"
#include "upsweep/kernels/scan/cuda/plane.cuh"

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

// The fold of the lane's leaf and those before it in its run, or with -1 of those after.
template <int kDirection, class Op, class Fold>
__device__ __forceinline__ Fold ByDoubling(const Windows<Op>& all, Fold fold, int others) {
  UPSWEEP_NO_UNROLL
  for (int distance = 1; distance < 1 << all.cuts.leaf_bits; distance *= 2) {
    const int lane = Lane() - kDirection * distance;
    const Fold other{Shuffle(fold.value, lane), Shuffle(fold.count, lane)};
    if (distance <= others) fold = all.Combine(other, fold);
  }
  return fold;
}

// What the pass needs of the other leaves in the lane's run: all so far, or as Complete takes them.
template <bool kFirstPass, class Op, class Fold>
__device__ __forceinline__ Fold FoldRun(const Windows<Op>& all, const Fold& own,
                                        const Fold& earlier) {
  const int last = (1 << all.cuts.leaf_bits) - 1;
  const int number = Lane() & last;
  const Fold so_far = ByDoubling<1>(all, own, number);
  if constexpr (kFirstPass) return so_far;
  const Fold rest = ByDoubling<-1>(all, earlier, last - number);
  const Fold before{Shuffle(so_far.value, Lane() - 1), Shuffle(so_far.count, Lane() - 1)};
  const Fold after{Shuffle(rest.value, Lane() + 1), Shuffle(rest.count, Lane() + 1)};
  return all.Combine(number < last ? after : Fold(), number > 0 ? before : Fold());
}

template <bool kFirstPass, bool kRows, class Op>
__global__ void __launch_bounds__(kThreads, kFirstPass || sizeof(typename Op::Real) == 4 ? 4 : 2)
    WindowKernel(const __grid_constant__ Windows<Op> all, const Staging staging) {
  using Fold = typename Windows<Op>::Fold;
  extern __shared__ uint4 cells[];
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
  const Plane own(SharedAddress(cells) + thread / kWarpSize * kPlanes * kWarpCells * staging.cell_size,
                  staging.cell_size);
  const Plane earlier = own.From(kWarpCells);
  const int64_t begin = Shuffle(leaf.first, 0);
  const int end =
      Shuffle(static_cast<int>(run.first + Min<int64_t>(run.left, run.extent) - begin), 31);
  const auto cell = static_cast<int>(leaf.first - begin);
  const Stretch stretch{cell, kWindowLeaf, __all_sync(kWholeWarp, cell % kWindowLeaf == 0) != 0};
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

  typename Windows<Op>::Edges edges;
  typename Op::Real x[kWindowLeaf];
  if constexpr (!kFirstPass) {
    if constexpr (kRows) {
      earlier.Read<sizeof(*x) == 4>(staging.input, stretch, x);
    } else {
      all.Read(all.EarlierFirst(leaf), leaf.earlier, x);
    }
    all.TakeEarlier(leaf, x, edges);
  }
  if constexpr (kRows) {
    own.Read<sizeof(*x) == 4>(staging.input, stretch, x);
  } else {
    all.Read(leaf.first, (1U << leaf.count) - 1, x);
  }
  all.template TakeOwn<kFirstPass>(leaf, x, edges);

  Fold leaves;
  if constexpr (kRows) {
    leaves = FoldRun<kFirstPass>(all, edges.own, edges.earlier);
  } else if (bits > 0) {
    auto* folds = reinterpret_cast<Fold*>(cells);
    const int slot = (in_block << bits) + number;
    folds[slot] = edges.own;
    folds[kThreads + slot] = edges.earlier;
    __syncthreads();
    folds[thread] = FoldRun<kFirstPass>(all, folds[thread], folds[kThreads + thread]);
    __syncthreads();
    leaves = folds[slot];
  }
  if constexpr (kFirstPass) {
    if (item < items && number == (1 << bits) - 1) all.Summarise(run, leaves);
  } else {
    all.Complete(edges, leaves, between, x);
    if constexpr (kRows) {
      __syncwarp();
      if (leaf.count > 0) own.Write(staging.output, {cell, leaf.count, stretch.aligned}, x);
      __syncwarp();
      own.Store({.data = all.output, .step = 1}, staging.output.size, begin, 0, end);
    } else {
      all.Write(leaf, x);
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
  return Launch(rows ? WindowKernel<kFirstPass, true, Op> : WindowKernel<kFirstPass, false, Op>,
                {CeilDiv<int64_t>(windows.runs.size(), kThreads >> windows.cuts.leaf_bits),
                 kThreads, kThreads * thread_bytes},
                environment, windows, staging);
}

}  // namespace cuda

#define UPSWEEP_WINDOWS_ON_GPU(Op)                                                      \
  template absl::Status cuda::RunWindows<true>(const Windows<Op>&, const Environment&); \
  template absl::Status cuda::RunWindows<false>(const Windows<Op>&, const Environment&)

UPSWEEP_BATCHES_ON_GPU(CountRunsWork);
UPSWEEP_WINDOWS_ON_GPU(Adding);
UPSWEEP_WINDOWS_ON_GPU(Choosing<float>);
UPSWEEP_WINDOWS_ON_GPU(Choosing<double>);

}  // namespace upsweep::kernels
