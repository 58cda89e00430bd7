// What the pack and spread kernels need first, if there are offsets.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_RAGGED_PACKS_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_RAGGED_PACKS_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/scan/cuda/pack.cuh"
#include "upsweep/kernels/scan/cuda/record.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// Empty lines between packs belong to none. They have nothing but an initial value and a total.
template <class Op>
__global__ void __launch_bounds__(kTileThreads)
    EmptyLinesKernel(const Op op, const __grid_constant__ ScanPlan plan) {
  const int64_t id = int64_t{blockIdx.x} * kTileThreads + threadIdx.x;
  if (id >= plan.lines()) return;
  const int64_t segment = id - Quotient(id, plan.segments) * plan.segments;
  if (plan.offsets[segment] != plan.offsets[segment + 1]) return;
  const Line line = plan.LineWithId(id);
  const Carry<Op> carry = FreshCarry(op, plan, id);
  BeginLine(op, plan, line, carry);
  WriteTotal(op, plan, line, carry);
}

struct RaggedPacks {
  int64_t count = 0;
  Buffer list;
  Buffer records;
};

// Lists the packs, and scans the empty lines. Without offsets it does nothing.
template <class Op>
absl::StatusOr<RaggedPacks> PreparePacks(const Op& op, const ScanPlan& plan, int padding,
                                         const Environment& environment) {
  RaggedPacks packs;
  if (plan.offsets == nullptr) return packs;
  const int64_t elements = plan.strands * plan.length;
  const int window = plan.length / plan.segments < kTileSize / 2 ? kShortLinesWindow : kTileSize;
  packs.count = 2 * CeilDiv<int64_t>(elements + plan.lines() * padding, window);
  UPSWEEP_ASSIGN_OR_RETURN(packs.list, Buffer::Allocate(packs.count * sizeof(Pack), environment));
  UPSWEEP_RETURN_IF_ERROR(Launch(ListPacks, {CeilDiv<int64_t>(packs.count, 128), 128}, environment,
                                 plan, window, padding, packs.count, packs.list.data<Pack>()));
  // Whole tiles do not overlap, so their starts, divided by their size, all differ.
  const int64_t whole_tiles = plan.length > kTileSize ? elements / kTileSize : 0;
  UPSWEEP_ASSIGN_OR_RETURN(
      packs.records,
      Buffer::Filled(whole_tiles * sizeof(Record<typename Op::State>), 0, environment));
  if (plan.totals.data != nullptr || plan.extra != 0) {
    UPSWEEP_RETURN_IF_ERROR(Launch(EmptyLinesKernel<Op>,
                                   {CeilDiv<int64_t>(plan.lines(), kTileThreads), kTileThreads},
                                   environment, op, plan));
  }
  return packs;
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_RAGGED_PACKS_CUH_
