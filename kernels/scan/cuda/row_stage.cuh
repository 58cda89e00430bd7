// Stages a tile's worth of consecutive elements, for the tile and pack kernels and SpreadStage.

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

// A result as it is staged.
struct StagedResult {
  uint64_t bits;
  int32_t index;
};

// A plane of values and, if the scan has coefficients or indices, a second for those. Indices must
// fit 32 bits.
template <class Op, class Hot>
class RowStage {
 public:
  static constexpr bool kHasFixedTypes = !std::is_void_v<Hot>;
  static constexpr bool kCanFixTypes = true;
  static constexpr bool kAlignsBatches = true;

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
  __device__ __forceinline__ void Prefetch(const Line& line, int64_t at, int count,
                                           bool with_coefficients = true) const {
    const auto ask = [&](const Operand& operand, int size, int64_t first) {
      if (operand.step != 1 && operand.step != -1) return;
      Cursor(operand, size, first + (operand.step > 0 ? at : 1 - count - at))
          .PrefetchRun(count * size);
    };
    ask(plan_.input, formats_.input.size, line.input);
    if (TakesCoefficients<Op> && with_coefficients)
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
      if (plan_.coefficients.step == 0)
        return second_.From(group).Fill(plan_.coefficients, line.coefficients);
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

  // Calls visit(store), where store(cell, is_initial, initial) writes the cell's result or the
  // initial one: first to the line's `slot`, and then to every 32nd after it.
  template <class Visit>
  __device__ __forceinline__ void StoreSlots(const Line& line, int64_t slot,
                                             const Visit& visit) const {
    VisitSize(formats_.output.size, [&]<class T>(T) {
      Cursor output(plan_.output, sizeof(T), line.output + slot * plan_.output.step, kWarpSize);
      Cursor indices(plan_.indices, sizeof(int64_t), line.indices + slot * plan_.indices.step,
                     kWarpSize);
      visit([&](int cell, bool is_initial, const StagedResult& initial) {
        const T staged = values_.At<T>(cell).Get();
        output.Set(is_initial ? static_cast<T>(initial.bits) : staged);
        output.Advance();
        if (!Indexes<Op> || plan_.indices.data == nullptr) return;
        const auto index = second_.At<int32_t>(cell).Get();
        indices.Set(int64_t{is_initial ? initial.index : index});
        indices.Advance();
      });
    });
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

  __device__ __forceinline__ StagedResult ResultOf(const Op& op,
                                                   const typename Op::State& state) const {
    StagedResult result{};
    Encode(formats_.output, {op.Finish(state)}, [&](auto& elements) { result.bits = *elements; });
    if constexpr (Indexes<Op>) result.index = static_cast<int32_t>(op.Index(state));
    return result;
  }

  __device__ __forceinline__ void WriteResult(int at, StagedResult result) const {
    VisitSize(formats_.output.size,
              [&]<class T>(T) { values_.At<T>(at).Set(static_cast<T>(result.bits)); });
    if (Indexes<Op> && plan_.indices.data != nullptr) WriteIndex(at, result.index);
  }

  // Takes a staged result as a line's total.
  __device__ __forceinline__ void StoreTotal(int at, int64_t line) const {
    VisitSize(formats_.output.size, [&]<class T>(T) {
      static_cast<T*>(plan_.totals.data)[line] = values_.At<T>(at).Get();
    });
  }

 protected:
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
