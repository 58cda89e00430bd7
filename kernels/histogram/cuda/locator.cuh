// Finds samples' slots as Binner does, but from tables in shared memory.
//
// A threshold is the least Real that counts as at or past an edge, so a slot is the number of
// thresholds at or below the sample. Among even bins, the nearest one decides.
// For other edges a guide narrows the search: it cuts the line into cells, and has the number of
// thresholds before each.

#ifndef UPSWEEP_KERNELS_HISTOGRAM_CUDA_LOCATOR_CUH_
#define UPSWEEP_KERNELS_HISTOGRAM_CUDA_LOCATOR_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/cuda/memory.cuh"
#include "upsweep/kernels/histogram/binner.h"

namespace upsweep::kernels::cuda {

template <class Real>
class Locator {
 public:
  // The whole warp makes one. The addresses have room for bins + 1 thresholds, and for cells + 1
  // entries of the guide. Unless `cached`, thresholds are made from the edges in global memory
  // whenever they are needed.
  __device__ __forceinline__ Locator(const TargetPlan& plan, int64_t row, uint32_t thresholds,
                                     uint32_t guide, int cells, bool cached)
      : binner_(plan, row),
        bins_(Kept(plan.bins)),
        thresholds_(thresholds),
        guide_(guide),
        cells_(binner_.guesses() ? 0 : cells),
        cached_(cached) {}

  // Each of `threads` threads calls these two with its own `thread`, and a barrier follows each.
  __device__ __forceinline__ void CacheThresholds(int thread, int threads) const {
    for (int i = thread; cached_ && i <= bins_; i += threads) {
      Shared<Word>(thresholds_ + i * sizeof(Real)).Set(BitCast<Word>(MakeThreshold(i)));
    }
  }

  __device__ __forceinline__ void MakeGuide(int thread, int threads) {
    if (cells_ == 0) return;
    const auto finite = [&](int i, int otherwise) {
      return fabs(Threshold(i)) < kInfinity ? Threshold(i) : Threshold(otherwise);
    };
    const Real low = finite(0, 1);
    const Real high = finite(bins_, bins_ - 1);
    const Real nearest = Clamp<Real>(0, low, high);
    anchor_ = fabs(nearest) < kInfinity ? nearest : 0;
    const int middle = CountAtMost(0, bins_ + 1, anchor_, cached_);
    const auto reach = [&](int i) {
      return fabsf(static_cast<float>(Threshold(Clamp(i, 0, bins_)) - anchor_));
    };
    knee_ = fminf(fmaxf(fmaxf(reach(middle + bins_ / 16), reach(middle - 1 - bins_ / 16)), 1e-30F),
                  1e30F);
    while (int64_t{Key(high) >> shift_} - (Key(low) >> shift_) >= cells_) ++shift_;
    first_cell_ = Key(low) >> shift_;
    for (int cell = thread; cell <= cells_; cell += threads) {
      const int before =
          LastAtMost(0, bins_ + 2, cell - 1, [&](int i) { return CellOf(Threshold(i - 1)); });
      Shared<uint16_t>(guide_ + 2 * cell).Set(before);
    }
  }

  // The last edge if its bin holds it, and otherwise NaN.
  __device__ __forceinline__ double ClosingEdge() const {
    return binner_.closed() ? binner_.edges()[bins_] : kNan;
  }

  template <int kSize>
  __device__ __forceinline__ void Locate(const Real* samples, int (&slots)[kSize]) const {
    const auto found = [&](int i, int slot) { slots[i] = IsNan(samples[i]) ? bins_ + 2 : slot; };
    if (binner_.guesses() && cached_) {
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) {
        const Real place = binner_.PlaceOf(samples[i]);
        const int edge =
            Clamp(sizeof(Real) == 4 ? __float2int_rn(place) : __double2int_rn(place), 0, bins_);
        found(i, edge + (samples[i] >= CachedThreshold(edge) ? 1 : 0));
      }
    } else if (binner_.guesses()) {
      const Real low = binner_.is_sharp() ? -1 : binner_.margin();
      const Real high = 1 - binner_.margin();
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) {
        // Most samples are well inside a bin.
        const Real place = binner_.PlaceOf(samples[i]);
        const Real shifted = AddDown(place, Binner<Real>::kShifter);
        const Real within = place - (shifted - Binner<Real>::kShifter);
        const auto bin = BitCast<Word>(shifted) - BitCast<Word>(Real{Binner<Real>::kShifter});
        slots[i] = static_cast<int>(bin) + 1;
        if ((bin < static_cast<Word>(bins_)) & (within > low) & (within < high)) continue;
        const auto [edge, distance] = binner_.NearestEdge(samples[i]);
        bool is_past = distance > 0;
        if (!(fabs(distance) > binner_.margin())) is_past = samples[i] >= Threshold(edge);
        found(i, edge + (is_past ? 1 : 0));
      }
    } else {
      // The guide is read for all first, so that they wait together.
      int low[kSize] = {};
      int high[kSize];
      UPSWEEP_UNROLL
      for (int& bound : high) bound = bins_ + 1;
      if (cells_ > 0) {
        UPSWEEP_UNROLL
        for (int i = 0; i < kSize; ++i) {
          const uint32_t entry = guide_ + 2 * CellOf(samples[i]);
          low[i] = Shared<uint16_t>(entry).Get();
          high[i] = Shared<uint16_t>(entry + 2).Get();
        }
      }
      const auto search = [&](bool cached) __attribute__((always_inline)) {
        UPSWEEP_UNROLL
        for (int i = 0; i < kSize; ++i) found(i, CountAtMost(low[i], high[i], samples[i], cached));
      };
      cached_ ? search(true) : search(false);
    }
  }

 private:
  using Word = Bits<sizeof(Real)>;

  static __device__ __forceinline__ Real AddDown(Real a, Real b) {
    return sizeof(Real) == 4 ? __fadd_rd(a, b) : __dadd_rd(a, b);
  }

  // Nothing is past a closed edge at infinity, which so gets NaN.
  __device__ __forceinline__ Real MakeThreshold(int i) const {
    double edge = binner_.edges()[i];
    if (i == bins_ && binner_.closed()) {
      edge = edge < kInfinity ? FromOrderedBits(OrderedBits(edge) + 1) : kNan;
    }
    if constexpr (sizeof(Real) == 4) return __double2float_ru(edge);
    return edge;
  }

  __device__ __forceinline__ Real Threshold(int i) const {
    return cached_ ? CachedThreshold(i) : MakeThreshold(i);
  }
  __device__ __forceinline__ Real CachedThreshold(int i) const {
    return BitCast<Real>(Shared<Word>(thresholds_ + i * sizeof(Real)).Get());
  }

  // For a count that is known to be in [low, high].
  __device__ __forceinline__ int CountAtMost(int low, int high, Real x, bool cached) const {
    UPSWEEP_NO_UNROLL
    while (low < high) {
      const int middle = static_cast<uint32_t>(low + high) / 2;
      const bool is_past = x >= (cached ? CachedThreshold(middle) : MakeThreshold(middle));
      low = is_past ? middle + 1 : low;
      high = is_past ? high : middle;
    }
    return low;
  }

  // It never decreases, and is highest for NaN. Within the knee's distance from the anchor it is
  // linear, and beyond that logarithmic, which spreads most kinds of edges well.
  __device__ __forceinline__ int32_t Key(Real x) const {
    const auto offset = static_cast<float>(x - anchor_);
    const int32_t magnitude = __float_as_int(fabsf(offset) + knee_) - __float_as_int(knee_);
    return offset < 0 ? -magnitude : magnitude;
  }

  __device__ __forceinline__ int CellOf(Real x) const {
    return Clamp(Key(x) >> shift_, first_cell_, first_cell_ + cells_ - 1) - first_cell_;
  }

  Binner<Real> binner_;
  int bins_;
  uint32_t thresholds_;
  uint32_t guide_;
  // 0 if there is no guide, and otherwise at least 2.
  int cells_;
  bool cached_;
  Real anchor_ = 0;
  float knee_ = 1;
  int shift_ = 1;
  int first_cell_ = 0;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_HISTOGRAM_CUDA_LOCATOR_CUH_
