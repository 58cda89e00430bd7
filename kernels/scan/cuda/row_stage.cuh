// Stages a tile's worth of consecutive elements, for the tile and pack kernels.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_ROW_STAGE_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_ROW_STAGE_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/cuda/plane.cuh"
#include "upsweep/kernels/order.h"
#include "upsweep/kernels/scan/cuda/formats.cuh"
#include "upsweep/kernels/scan/cuda/products.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

inline int RowStageBytes(const ScanPlan& plan) {
  const Formats formats = Formats::Of(plan);
  return kTileSize *
         (formats.cell_size + (plan.coefficients.data != nullptr ? formats.coefficients.size : 0) +
          (plan.indices.data != nullptr ? sizeof(int32_t) : 0));
}

// How far ahead of a block's elements are those that it prefetches, in tiles.
inline int TilesAhead(const ScanPlan& plan) {
  const Formats formats = Formats::Of(plan);
  const int bytes = formats.input.size +
                    (plan.coefficients.step != 0 ? formats.coefficients.size : 0) +
                    (plan.output.data != nullptr ? formats.output.size : 0) +
                    (plan.indices.data != nullptr ? 8 : 0);
  return kPrefetchBytes / kTileSize / bytes;
}

// A plane of values and, if the scan has coefficients or indices, a second for those. Indices must
// fit 32 bits.
template <class Op, class Hot>
class RowStage {
 public:
  static constexpr bool kHasFixedTypes = !std::is_void_v<Hot>;
  static constexpr bool kCanFixTypes = true;

  __device__ __forceinline__ RowStage(const ScanPlan& plan, const Formats& formats, uint32_t memory)
      : plan_(plan),
        formats_(formats.For<Hot>()),
        values_(memory, formats_.cell_size),
        second_(memory + kTileSize * formats_.cell_size,
                Indexes<Op> ? sizeof(int32_t) : formats_.coefficients.size) {}

  __device__ __forceinline__ const ScanPlan& plan() const { return plan_; }

  // See passes.cuh.
  template <class Visit>
  __device__ __forceinline__ void WithFixedTypes(const Visit& visit) const {
    formats_.IfAlike<Op, Hot>(
        [&]<class T>(T) { visit(RowStage<Op, T>(plan_, formats_, values_.memory())); });
  }

  // Asks the L2 cache for `count` elements from position `at` on, which a later block will load.
  __device__ __forceinline__ void Prefetch(const Line& line, int64_t at, int count) const {
    const auto ask = [&](const Operand& operand, int size, int64_t first) {
      if (operand.step != 1 && operand.step != -1) return;
      Cursor(operand, size, first + (operand.step > 0 ? at : 1 - count - at))
          .PrefetchRun(count * size);
    };
    ask(plan_.input, formats_.input.size, line.input);
    if constexpr (TakesCoefficients<Op>)
      ask(plan_.coefficients, formats_.coefficients.size, line.coefficients);
  }

  // Each warp moves the elements in [begin, end) of its own group. Element 0 is at position `at`.
  __device__ __forceinline__ void StartLoad(const Line& line, int64_t at, int begin, int end) {
    const int group = ClipToGroup(at, begin, end);
    if (begin >= end) return;
    turns_values_ = values_.From(group).Load(plan_.input, formats_.input.size,
                                             line.input + at * plan_.input.step, begin, end);
    if constexpr (Multiplies<Op>) {
      if (Lane() * kLeafSize < end)
        PrefetchFactor(plan_, formats_.output,
                       line.output + (at + Lane() * kLeafSize) * plan_.output.step);
    }
    if constexpr (TakesCoefficients<Op>) {
      if (plan_.coefficients.data == nullptr) return;
      turns_second_ =
          second_.From(group).Load(plan_.coefficients, formats_.coefficients.size,
                                   line.coefficients + at * plan_.coefficients.step, begin, end);
    }
  }

  // Others see the warp's elements after a barrier.
  __device__ __forceinline__ void FinishLoad() const {
    AwaitLoads();
    if (turns_values_) values_.From(Warp() * kGroupSize).Turn();
    if (turns_second_) second_.From(Warp() * kGroupSize).Turn();
  }

  __device__ __forceinline__ void Store(const Line& line, int64_t at, int begin, int end) const {
    const int group = ClipToGroup(at, begin, end);
    if (begin >= end || plan_.output.data == nullptr) return;
    const int64_t slot = at + plan_.shift;
    values_.From(group).Store(plan_.output, formats_.output.size,
                              line.output + slot * plan_.output.step, begin, end);
    if constexpr (Multiplies<Op>) {
      if (plan_.products == nullptr) return;
      // Lines lie end to end. The end of a long one comes as it would for one of this length.
      const auto period = static_cast<uint32_t>(Min<int64_t>(plan_.length, 2 * kTileSize));
      const uint32_t reciprocal = (1U << 31) / period + 1;
      const auto past =
          static_cast<uint32_t>(Max<int64_t>(at - (plan_.length - period), 0)) + 1 + Lane();
      StoreProducts(
          plan_, formats_.output, line.output + (at + Lane()) * plan_.output.step, kWarpSize,
          CeilDiv(end - Lane(), kWarpSize),
          [&]<class T>(int row, T) {
            return Shared<T>(values_.From(group).AddressInRow(row)).Get();
          },
          [&](int row) {
            const uint32_t count = past + row * kWarpSize;
            return count != __umulhi(2 * count, reciprocal) * period;
          });
    }
    if constexpr (Indexes<Op>) {
      if (plan_.indices.data == nullptr) return;
      second_.From(group).template StoreElements<int32_t, int64_t>(
          plan_.indices, line.indices + slot * plan_.indices.step, begin, end);
    }
  }

  // For whole lines of one length, each of which leaves a place for its initial value.
  __device__ __forceinline__ void StoreApart(const Line& first, int end) const {
    int64_t at = 0;
    int begin = 0;
    const int group = ClipToGroup(at, begin, end);
    if (begin >= end || plan_.output.data == nullptr) return;
    const uint32_t reciprocal = (1U << 31) / static_cast<uint32_t>(plan_.length) + 1;
    const auto skipped = [=](int cell) { return 1 + __umulhi(2 * (group + cell), reciprocal); };
    VisitSize(formats_.output.size, [&]<class T>(T) {
      values_.From(group).template StoreElements<T, T>(
          plan_.output, first.output + at * plan_.output.step, 0, end, skipped);
    });
    if constexpr (Indexes<Op>) {
      if (plan_.indices.data == nullptr) return;
      second_.From(group).template StoreElements<int32_t, int64_t>(
          plan_.indices, first.indices + at * plan_.indices.step, 0, end, skipped);
    }
  }

  template <class Values>
  __device__ __forceinline__ void ReadValues(const Stretch& cells, Values& values) const {
    values_.Read<false>(formats_.input, cells, values);
  }
  template <class Values>
  __device__ __forceinline__ void ReadCoefficients(const Stretch& cells, Values& values) const {
    second_.Read<true>(formats_.coefficients, cells, values);
  }
  template <class Values>
  __device__ __forceinline__ void WriteValues(const Stretch& cells, const Values& values) const {
    values_.Write(formats_.output, cells, values);
  }
  __device__ __forceinline__ void WriteIndex(int at, int64_t index) const {
    second_.At<int32_t>(at).Set(static_cast<int32_t>(index));
  }

  __device__ __forceinline__ void WriteResult(const Op& op, int at,
                                              const typename Op::State& state) const {
    Encode(formats_.output, {op.Finish(state)},
           [&]<class T>(T(&elements)[1]) { values_.At<T>(at).Set(*elements); });
    if constexpr (Indexes<Op>) {
      if (plan_.indices.data != nullptr) WriteIndex(at, op.Index(state));
    }
  }

  // Takes a staged result as a line's total.
  __device__ __forceinline__ void StoreTotal(int at, int64_t line) const {
    VisitSize(formats_.output.size, [&]<class T>(T) {
      static_cast<T*>(plan_.totals.data)[line] = values_.At<T>(at).Get();
    });
  }

 private:
  static_assert(!(Indexes<Op> && TakesCoefficients<Op>), "there is one plane for both");

  // Returns the first element of the warp's group, and makes the arguments count from there.
  static __device__ __forceinline__ int ClipToGroup(int64_t& at, int& begin, int& end) {
    const int group = Warp() * kGroupSize;
    at += group;
    begin = Max(begin - group, 0);
    end = Min(end - group, kGroupSize);
    return group;
  }

  const ScanPlan& plan_;
  Formats formats_;
  Plane values_;
  Plane second_;
  bool turns_values_ = false;
  bool turns_second_ = false;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_ROW_STAGE_CUH_
