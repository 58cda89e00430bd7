// A thread for each line: for short lines, and for columns that are enough to fill the GPU.
// It takes every option and layout.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_LINE_KERNEL_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_LINE_KERNEL_CUH_

#include <algorithm>
#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/scan/cuda/leaf_stage.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// With kOneLeaf, no line has more than a leaf or a carry. That takes far fewer registers.
template <class Op, bool kOneLeaf>
__global__ void __launch_bounds__(kLineThreads, kLineBlocks<Op, kOneLeaf>)
    LineKernel(const Op op, const __grid_constant__ ScanPlan plan,
               const __grid_constant__ LeafLayout layout, int64_t max_length) {
  LeafStage<Op, void> stage(plan, layout, SharedAddress(DynamicShared()));
  const int64_t id = int64_t{blockIdx.x} * layout.threads + threadIdx.x;
  // Kept here, where they cost no registers.
  __shared__ Line lines[kLineThreads];
  Line& line = lines[threadIdx.x] = {};
  bool is_own = threadIdx.x < static_cast<unsigned>(layout.threads) && id < plan.lines();
  if (is_own) line = plan.LineWithId(id);
  is_own = is_own && line.length <= max_length;
  if (!is_own) line.length = 0;

  Carry<Op> carry = Carry<Op>::After(op, op.Identity());
  auto in_leaf = kOneLeaf ? 0 : static_cast<int>(static_cast<uint32_t>(plan.position) % kLeafSize);
  for (int64_t at = 0;; in_leaf = 0) {
    const Leaf leaf{at, 0, static_cast<int>(Min<int64_t>(kLeafSize - in_leaf, line.length - at))};
    stage.StartLoad(line, leaf);
    if (at == 0 && is_own) {
      carry = kOneLeaf ? FreshCarry(op, plan, id) : InitialCarry(op, plan, id);
      BeginLine(op, plan, line, carry);
    }
    stage.FinishLoad();
    at += leaf.end;
    if (!leaf.empty()) {
      if (kOneLeaf || Selects<Op> || !plan.NeedsOnlyEnds() || at == line.length) {
        if (in_leaf == 0) carry.OpenLeaf(op);
        stage.Aim(line, leaf);
        Walk<!kOneLeaf>(op, stage, line, leaf, carry);
      } else {
        carry.leaf = Fold(op, stage, carry.leaf, 0, leaf.end, leaf.Index(plan, line));
      }
      if (!kOneLeaf && in_leaf + leaf.end == kLeafSize &&
          (at < line.length || plan.carry_out != nullptr))
        carry.CloseLeaf(op, plan.position + at);
    }
    stage.Store(line, leaf);
    if (kOneLeaf || !(layout.is_shared ? __syncthreads_or(at < line.length) : at < line.length))
      break;
  }
  if (is_own) kOneLeaf ? WriteTotal(op, plan, line, carry) : EndLine(op, plan, line, carry);
}

// Scans the lines that are at most `max_length` long.
template <class Op>
absl::Status LaunchLines(const Op& op, const ScanPlan& plan, int64_t max_length,
                         const DeviceLimits& limits, const Environment& environment) {
  int threads = kLineThreads;
  while (threads * LeafBytes(plan) > limits.shared_bytes * 3 / 4) threads /= 2;
  // A few columns are best moved all together.
  const int64_t columns = ColumnsOf(plan);
  if (columns < kWarpSize) threads -= threads % columns;
  const LeafLayout layout = LayOutLeaves(
      plan, threads, threads, static_cast<int>(std::clamp<int64_t>(max_length, 1, kLeafSize)));
  const bool one_leaf =
      max_length <= kLeafSize && plan.carry_in == nullptr && plan.carry_out == nullptr;
  return Launch(
      one_leaf ? LineKernel<Op, true> : LineKernel<Op, false>,
      {CeilDiv<int64_t>(plan.lines(), threads), layout.block_threads(), layout.BlockBytes()},
      environment, op, plan, layout, max_length);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_LINE_KERNEL_CUH_
