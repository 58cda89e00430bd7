#include "upsweep/kernels/cuda/batches.cuh"
#include "upsweep/kernels/search/work.h"

namespace upsweep::kernels {
namespace cuda {
namespace {

constexpr int kTreeBytes = 32 << 10;

// The top of the search is in shared memory, level after level. In the row's own order, the
// elements of a level are a power of two apart, and would all lie in one bank.
template <class Word>
__global__ void __launch_bounds__(kBatchThreads)
    TreeKernel(int64_t count, const __grid_constant__ SearchWork<Word> work, int levels) {
  using Key = KeyFor<Word>;
  __shared__ Key tree[kTreeBytes / sizeof(Key)];
  const int rest = work.levels - levels;
  for (int node = 1 + static_cast<int>(threadIdx.x); node < 1 << levels; node += kBatchThreads) {
    const int depth = 31 - __clz(node);
    const int64_t end = int64_t{2 * (node - (1 << depth)) + 1} << (levels - 1 - depth + rest);
    tree[node] = work.KeyAt(work.sorted, Min(end, work.length) - 1);
  }
  __syncthreads();
  constexpr int kSize = 8;
  ForBatches<kSize>(count, [&](const auto& batch) {
    Key keys[kSize];
    int nodes[kSize];
    batch.ForEach([&](int i, int64_t item) {
      keys[i] = work.KeyAt(work.values, item);
      nodes[i] = 1;
    });
    for (int level = 0; level < levels; ++level) {
      batch.ForEach(
          [&](int i, int64_t) { nodes[i] += nodes[i] + work.Precedes(tree[nodes[i]], keys[i]); });
    }
    int64_t found[kSize];
    batch.ForEach([&](int i, int64_t) { found[i] = int64_t{nodes[i] - (1 << levels)} << rest; });
    work.Finish(batch, keys, found, int64_t{1} << rest);
  });
}

}  // namespace

template <class Word>
absl::Status SearchTree(int64_t count, const SearchWork<Word>& work,
                        const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const DeviceLimits limits, CurrentDeviceLimits());
  const int levels = Min(work.levels, std::countr_zero(kTreeBytes / sizeof(KeyFor<Word>)));
  // Each block fills a tree, and so should have several times as many values.
  const int64_t blocks =
      Min<int64_t>(CeilDiv<int64_t>(count, 1 << 14), 24 * limits.multiprocessors);
  return Launch(TreeKernel<Word>, {blocks, kBatchThreads}, environment, count, work, levels);
}

}  // namespace cuda

#define UPSWEEP_SEARCH_ON_GPU(Word)         \
  UPSWEEP_BATCHES_ON_GPU(SearchWork<Word>); \
  template absl::Status cuda::SearchTree(int64_t, const SearchWork<Word>&, const Environment&)

UPSWEEP_SEARCH_ON_GPU(uint8_t);
UPSWEEP_SEARCH_ON_GPU(uint16_t);
UPSWEEP_SEARCH_ON_GPU(uint32_t);
UPSWEEP_SEARCH_ON_GPU(uint64_t);

}  // namespace upsweep::kernels
