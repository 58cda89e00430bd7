// Multiplies a lagged recurrence's results while they are staged, which saves reading them again.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_PRODUCTS_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_PRODUCTS_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/cuda/memory.cuh"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

template <class Op>
concept Multiplies = Op::kMultiplies;

// Asks for the cache line that has the factor at the output's element `offset`.
__device__ __forceinline__ void PrefetchFactor(const ScanPlan& plan, Format format,
                                               int64_t offset) {
  if (plan.products == nullptr) return;
  Cursor(reinterpret_cast<size_t>(plan.factors) + offset * format.size).Prefetch();
}

// For `count` results, `stride` steps apart from the output's element `offset` on. result_of(i,
// T{}) gives the bits of result i, and is_followed(i) says whether its line has another step.
template <class ResultOf, class IsFollowed>
__device__ __forceinline__ void StoreProducts(const ScanPlan& plan, Format format, int64_t offset,
                                              int stride, int count, const ResultOf& result_of,
                                              const IsFollowed& is_followed) {
  VisitDType(format.dtype, [&]<class T>(T) {
    if constexpr (kIsFloat<T>) {
      using Word = Bits<sizeof(T)>;
      constexpr int kRound = sizeof(T) == 8 ? 8 : 16;
      const int64_t step = plan.output.step;
      Cursor from(reinterpret_cast<size_t>(static_cast<const T*>(plan.factors) + offset + step),
                  stride * step * sizeof(T));
      Cursor to(reinterpret_cast<size_t>(static_cast<T*>(plan.products) + offset),
                stride * step * sizeof(T));
      UPSWEEP_NO_UNROLL
      for (int first = 0; first < count; first += kRound) {
        Word factors[kRound];
        UPSWEEP_UNROLL
        for (int i = 0; i < kRound; ++i, from.Advance())
          factors[i] = from.GetIf<Word>((first + i < count) & is_followed(first + i));
        UPSWEEP_UNROLL
        for (int i = 0; i < kRound; ++i, to.Advance()) {
          if (first + i >= count) continue;
          const T factor = BitCast<T>(factors[i]);
          const T result = BitCast<T>(result_of(first + i, Word{}));
          T product;
          if constexpr (std::is_same_v<T, float>) {
            // The f64 product is exact, so this has its one rounding.
            product = factor == 0 ? 0 : result * factor;
            if (IsNan(product)) product = static_cast<float>(kNan);
          } else {
            product =
                Narrow<T>(Unpack(factor) == 0 ? 0 : Widen<double>(result) * Widen<double>(factor));
          }
          to.Set(BitCast<Word>(product));
        }
      }
    }
  });
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PRODUCTS_CUH_
