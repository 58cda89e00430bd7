// A thread for each line: for short lines, and for columns that are enough to fill the GPU.
// It takes every option and layout.

#ifndef UPSWEEP_KERNELS_CUDA_LINE_KERNEL_CUH_
#define UPSWEEP_KERNELS_CUDA_LINE_KERNEL_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/cuda/slot.cuh"
#include "upsweep/kernels/cuda/tuning.h"
#include "upsweep/kernels/scan_plan.h"

namespace upsweep::kernels::cuda {

inline constexpr int kLineThreads = 128;

template <class Slot, int kBatch>
__device__ __forceinline__ void LoadBatch(const Operand& operand, int64_t offset, int count,
                                          Slot (&slots)[kBatch]) {
  VisitSlotType<Slot>(operand.dtype, [&]<class T>(T) {
    if constexpr (kLoads<Slot, T>) {
      Cursor<T> from(operand, offset);
      T elements[kBatch] = {};
      UPSWEEP_UNROLL
      for (int i = 0; i < kBatch; ++i, from.Advance()) {
        if (i < count) elements[i] = *from;
      }
      UPSWEEP_UNROLL
      for (int i = 0; i < kBatch; ++i) slots[i] = ToSlot<Slot>(elements[i]);
    }
  });
}

template <class Slot, int kBatch>
__device__ __forceinline__ void StoreBatch(const Operand& operand, int64_t offset, int count,
                                           const Slot (&slots)[kBatch]) {
  VisitSlotType<Slot>(operand.dtype, [&]<class T>(T) {
    if constexpr (kStores<Slot, T>) {
      Cursor<T> to(operand, offset);
      UPSWEEP_UNROLL
      for (int i = 0; i < kBatch; ++i, to.Advance()) {
        if (i < count) *to = FromSlot<T>(slots[i]);
      }
    }
  });
}

// Scans `count` elements from position `at`, all in one leaf.
template <class Slot, int kBatch, class Op>
__device__ __forceinline__ void WalkBatch(const Op& op, const ScanPlan& plan, const Line& line,
                                          int64_t at, int count, Carry<Op>& carry) {
  Slot values[kBatch] = {};
  Slot coefficients[kBatch] = {};
  LoadBatch(plan.input, line.input + at * plan.input.step, count, values);
  if (TakesCoefficients<Op> && plan.coefficients.data != nullptr) {
    LoadBatch(plan.coefficients, line.coefficients + at * plan.coefficients.step, count,
              coefficients);
  }
  const int64_t slot = at + plan.shift;
  const auto stored = static_cast<int>(Min<int64_t>(count, plan.StoredResults(line) - at));
  uint32_t overflows = 0;
  Cursor<int64_t> indices(plan.indices, line.indices + slot * plan.indices.step);
  const auto step = [&](int i) {
    const Element<decltype(ValueOf(Slot{}))> element{ValueOf(values[i]), ValueOf(coefficients[i]),
                                                     plan.IndexAt(line, at) + i * plan.index_step};
    carry.overflowed = carry.Step(op, element);
    overflows |= uint32_t{carry.overflowed} << i;
    values[i] = Narrow<Slot>(op.Finish(carry.running));
    if constexpr (Indexes<Op>) {
      if (plan.indices.data != nullptr && i < stored) *indices = op.Index(carry.running);
      indices.Advance();
    }
  };
  // Without a branch for each element, a cheap operator's steps overlap.
  if (sizeof(typename Op::State) <= 8 && count == kBatch) {
    UPSWEEP_UNROLL
    for (int i = 0; i < kBatch; ++i) step(i);
  } else {
    UPSWEEP_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (i < count) step(i);
    }
  }
  if (overflows != 0) plan.ReportOverflow(line, at + __ffs(overflows) - 1);
  if (plan.output.data != nullptr) {
    StoreBatch(plan.output, line.output + slot * plan.output.step, stored, values);
  }
}

template <class Op, class Slot>
__global__ void __launch_bounds__(kLineThreads, 4)
    LineKernel(const Op op, const __grid_constant__ ScanPlan plan, int64_t max_length) {
  constexpr int kBatch = kLineBatch<typename Op::State, Slot>;
  const int64_t id = int64_t{blockIdx.x} * kLineThreads + threadIdx.x;
  if (id >= plan.lines()) return;
  const Line line = plan.LineWithId(id);
  if (line.length > max_length) return;

  Carry<Op> carry = InitialCarry(op, plan, id);
  BeginLine(op, plan, line, carry);
  for (int64_t at = 0; at < line.length;) {
    const int64_t position = plan.position + at;
    const auto count = static_cast<int>(Min(kBatch - position % kBatch, line.length - at));
    if (position % kLeafSize == 0) carry.OpenLeaf(op);
    WalkBatch<Slot, kBatch>(op, plan, line, at, count, carry);
    if ((position + count) % kLeafSize == 0) carry.CloseLeaf(op, position + count);
    at += count;
  }
  EndLine(op, plan, line, carry);
}

// Scans the lines that are at most `max_length` long.
template <class Slot, class Op>
absl::Status LaunchLines(const Op& op, const ScanPlan& plan, int64_t max_length,
                         const Environment& environment) {
  return Launch(LineKernel<Op, Slot>, {CeilDiv<int64_t>(plan.lines(), kLineThreads), kLineThreads},
                environment, op, plan, max_length);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_LINE_KERNEL_CUH_
