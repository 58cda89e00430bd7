// A thread for several lines of a few elements, which it reads and writes where they lie.
//
// A thread's lines are a fixed distance apart on one axis. So its elements, taken line after line,
// have the same offsets from its first as any other thread's, and the host lists those once.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_SHORT_KERNEL_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_SHORT_KERNEL_CUH_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/cuda/memory.cuh"
#include "upsweep/kernels/scan/cuda/formats.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/route.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

struct ShortLayout {
  Formats formats;
  Line first;
  // The threads, as the strands with `axis` cut to the distance between a thread's lines.
  Extents extents;
  int64_t threads;
  int axis;
  int lines;
  int64_t id_strides[kMaxRank];
  // A bit for each of a thread's elements: whether it starts a later line, has a slot, ends a line.
  uint32_t starts;
  uint32_t stored;
  uint32_t ends;
  // In bytes.
  int64_t input[kLeafSize];
  int64_t coefficients[kLeafSize];
  int64_t output[kLeafSize];
  int64_t indices[kLeafSize];
  int64_t totals[kLeafSize];
};

class ShortStage {
 public:
  static constexpr bool kHasFixedTypes = false;
  static constexpr bool kCanFixTypes = false;
  static constexpr bool kAlignsBatches = false;

  __device__ __forceinline__ ShortStage(const ScanPlan& plan, const ShortLayout& layout,
                                        const Line& first)
      : plan_(plan), layout_(layout), first_(first) {}

  __device__ __forceinline__ const ScanPlan& plan() const { return plan_; }

  // Neighbours mostly share cache lines, so together they ask for those of these elements.
  __device__ __forceinline__ void Prefetch(int begin, int end) const {
    if (Lane() < begin || Lane() >= end) return;
    const auto ask = [](const Operand& operand, int64_t first, int size, int64_t bytes) {
      if (operand.data != nullptr)
        Cursor(Cursor(operand, size, first).address() + bytes).Prefetch();
    };
    ask(plan_.input, first_.input, layout_.formats.input.size, layout_.input[Lane()]);
    ask(plan_.coefficients, first_.coefficients, layout_.formats.coefficients.size,
        layout_.coefficients[Lane()]);
  }

  template <class Values>
  __device__ __forceinline__ void ReadValues(const Stretch& cells, Values& values) const {
    Read<false>(plan_.input, first_.input, layout_.input, cells, values);
  }
  template <class Values>
  __device__ __forceinline__ void ReadCoefficients(const Stretch& cells, Values& values) const {
    Read<true>(plan_.coefficients, first_.coefficients, layout_.coefficients, cells, values);
  }

  template <class Value, int kSize>
  __device__ __forceinline__ void WriteValues(const Stretch& cells,
                                              const Value (&values)[kSize]) const {
    Encode(layout_.formats.output, values, [&]<class T>(T(&elements)[kSize]) {
      Write(plan_.output.data, first_.output, layout_.output, layout_.stored, cells, elements);
      Write(plan_.totals.data, first_.id, layout_.totals, layout_.ends, cells, elements);
    });
  }

  __device__ __forceinline__ void WriteIndex(int at, int64_t index) const {
    if ((layout_.stored >> at & 1) != 0)
      *At<int64_t>(plan_.indices.data, first_.indices, layout_.indices[at]) = index;
  }

 private:
  template <class T>
  static __device__ __forceinline__ T* At(void* data, int64_t first, int64_t bytes) {
    return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(static_cast<T*>(data) + first) +
                                bytes);
  }

  template <class T, int kSize>
  static __device__ __forceinline__ void Write(void* data, int64_t first, const int64_t* offsets,
                                               uint32_t wanted, const Stretch& cells,
                                               const T (&elements)[kSize]) {
    wanted = wanted >> cells.at & ((1U << cells.count) - 1);
    if (wanted == 0) return;
    UPSWEEP_UNROLL
    for (int i = 0; i < kSize; ++i) {
      if ((wanted >> i & 1) != 0) *At<T>(data, first, offsets[cells.at + i]) = elements[i];
    }
  }

  template <bool kFloatsOnly, class Value, int kSize>
  static __device__ __forceinline__ void Read(const Operand& operand, int64_t first,
                                              const int64_t* offsets, const Stretch& cells,
                                              Value (&values)[kSize]) {
    Decode<kFloatsOnly>(operand.dtype, values, [&]<class T>(T(&elements)[kSize]) {
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i)
        elements[i] = i < cells.count ? *At<T>(operand.data, first, offsets[cells.at + i]) : 0;
    });
  }

  const ScanPlan& plan_;
  const ShortLayout& layout_;
  const Line& first_;
};

template <class Op>
__global__ void __launch_bounds__(kLineThreads, kShortBlocks<Op>)
    ShortKernel(const Op op, const __grid_constant__ ScanPlan plan,
                const __grid_constant__ ShortLayout layout) {
  const int64_t thread = int64_t{blockIdx.x} * kLineThreads + threadIdx.x;
  if (thread >= layout.threads) return;
  const auto move = [&](Line& line, int axis, int64_t by) {
    line.id += by * layout.id_strides[axis];
    line.input += by * plan.input.strides[axis];
    if constexpr (TakesCoefficients<Op>) line.coefficients += by * plan.coefficients.strides[axis];
    line.output += by * plan.output.strides[axis];
    if constexpr (Indexes<Op>) line.indices += by * plan.indices.strides[axis];
  };
  Line first = layout.first;
  int64_t left = 0;
  layout.extents.Unravel(thread, [&](int axis, int64_t at) {
    move(first, axis, at);
    if (axis == layout.axis) left = plan.strand_extents.of[axis] - at;
  });
  const int64_t apart = layout.extents.of[layout.axis];
  const int lines = left > (layout.lines - 1) * apart
                        ? layout.lines
                        : static_cast<int>(Quotient(left + apart - 1, apart));
  if (left <= 0) return;
  const auto length = static_cast<int>(plan.length);
  const ShortStage stage(plan, layout, first);
  stage.Prefetch(kBatchSize, lines * length);

  const Carry<Op> initial = FreshCarry(op, plan, first.id);
  if (plan.shift != 0) {
    Line line = first;
    UPSWEEP_NO_UNROLL
    for (int i = 0; i < lines; ++i, move(line, layout.axis, apart))
      BeginLine(op, plan, line, initial);
  }
  Carry<Op> carry = Carry<Op>::After(op, initial.tiles);
  uint64_t overflows =
      Walk(op, stage, carry, 0, lines * length, {plan.IndexAt(first, 0), plan.index_step},
           Starts<Op>{layout.starts, initial.tiles, plan.IndexAt(first, 0)});
  for (; overflows != 0; overflows &= overflows - 1) {
    const int element = __ffsll(overflows) - 1;
    plan.ReportOverflow(
        {first.id + element / length * apart * layout.id_strides[layout.axis], length},
        element % length);
  }
}

inline ShortLayout LayOutShortLines(const ScanPlan& plan) {
  ShortLayout layout{Formats::Of(plan), plan.LocateStrand(0), plan.strand_extents, 1};
  Extents& extents = layout.extents;
  const auto length = static_cast<int>(plan.length);
  const int axis = layout.axis =
      static_cast<int>(std::max_element(extents.of, extents.of + extents.rank) - extents.of);
  // A thread starts all of its lines alike.
  layout.lines = plan.init.step != 0 ? 1 : kLeafSize / length;
  int64_t& apart = extents.of[axis] = CeilDiv<int64_t>(extents.of[axis], layout.lines);
  if (apart > 1 << 12) apart = CeilDiv<int64_t>(apart, kLineThreads) * kLineThreads;
  int64_t ids = 1;
  for (int i = extents.rank - 1; i >= 0; --i) {
    layout.id_strides[i] = std::exchange(ids, ids * plan.strand_extents.of[i]);
    layout.threads *= extents.of[i];
  }
  for (int i = 0; i < layout.lines * length; ++i) {
    const int position = i % length;
    const int64_t line = i / length * apart;
    const auto bytes = [&](const Operand& operand, int slot) {
      return (line * operand.strides[axis] + slot * operand.step) * SizeOf(operand.dtype);
    };
    layout.input[i] = bytes(plan.input, position);
    layout.coefficients[i] = bytes(plan.coefficients, position);
    layout.output[i] = bytes(plan.output, position + plan.shift);
    layout.indices[i] = bytes(plan.indices, position + plan.shift);
    layout.totals[i] = line * layout.id_strides[axis] * layout.formats.output.size;
    const auto bit = [i](bool is_set) { return uint32_t{is_set} << i; };
    layout.starts |= bit(position == 0 && i > 0);
    layout.stored |=
        bit(plan.output.data != nullptr && position + plan.shift < length + plan.extra);
    layout.ends |= bit(plan.totals.data != nullptr && position == length - 1);
  }
  return layout;
}

inline bool SuitsShortKernel(const ScanPlan& plan) {
  const bool is_narrow = SizeOf(plan.input.dtype) <= 2 && ColumnsOf(plan) >= kWarpSize;
  return plan.length > 0 && plan.length <= (is_narrow ? kFewNarrowRows : kFewElements) &&
         plan.strand_extents.rank > 0 && plan.carry_in == nullptr && plan.carry_out == nullptr &&
         plan.products == nullptr;
}

template <class Op>
absl::Status LaunchShortLines(const Op& op, const ScanPlan& plan, const Environment& environment) {
  const ShortLayout layout = LayOutShortLines(plan);
  return Launch(ShortKernel<Op>, {CeilDiv<int64_t>(layout.threads, kLineThreads), kLineThreads},
                environment, op, plan, layout);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_SHORT_KERNEL_CUH_
