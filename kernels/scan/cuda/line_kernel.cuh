// A thread for each line: for short lines, and for columns that are enough to fill the GPU.
// It takes every layout, and every option but offsets.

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
               const __grid_constant__ LeafLayout layout) {
  LeafStage<Op, void> stage(plan, layout, SharedAddress(DynamicShared()));
  const int64_t id = int64_t{blockIdx.x} * layout.threads + threadIdx.x;
  // Kept here, where they cost no registers.
  __shared__ Line lines[kLineThreads];
  Line& line = lines[threadIdx.x] = {};
  const bool is_own = threadIdx.x < static_cast<unsigned>(layout.threads) && id < plan.strands;
  if (is_own) line = plan.LocateStrand(id);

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

template <class Op>
absl::Status LaunchLines(const Op& op, const ScanPlan& plan, const DeviceLimits& limits,
                         const Environment& environment) {
  const LeafLayout layout = LayOutLines(plan, WritesInPlace(plan), limits);
  const bool one_leaf =
      plan.length <= kLeafSize && plan.carry_in == nullptr && plan.carry_out == nullptr;
  return Launch(
      one_leaf ? LineKernel<Op, true> : LineKernel<Op, false>,
      {CeilDiv<int64_t>(plan.strands, layout.threads), layout.block_threads(), layout.BlockBytes()},
      environment, op, plan, layout);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_LINE_KERNEL_CUH_
