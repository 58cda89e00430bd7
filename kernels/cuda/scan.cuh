// Picks the kernels for a scan. All of them fold in the order of order.h, so the choice never
// changes a result.

#ifndef UPSWEEP_KERNELS_CUDA_SCAN_CUH_
#define UPSWEEP_KERNELS_CUDA_SCAN_CUH_

#include <cstdlib>
#include <limits>

#include "absl/status/status.h"
#include "upsweep/kernels/cuda/line_kernel.cuh"
#include "upsweep/kernels/cuda/pack_kernel.cuh"
#include "upsweep/kernels/cuda/panel_kernel.cuh"
#include "upsweep/kernels/cuda/tile_kernel.cuh"
#include "upsweep/kernels/operators/config.h"
#include "upsweep/kernels/scan_plan.h"

namespace upsweep::kernels::cuda {

inline bool HasNarrowIndices(const ScanPlan& plan) {
  return plan.indices.data == nullptr ||
         plan.first_index + plan.length <= std::numeric_limits<int32_t>::max();
}

// What the tile and pack kernels need: whole rows, and a tile's worth of shared memory.
template <class Slot, class Op>
bool CanStageRows(const ScanPlan& plan, const DeviceLimits& limits) {
  const bool whole_lines = plan.carry_in == nullptr && plan.carry_out == nullptr;
  // The static part is about a State for each thread.
  const size_t bytes = Stage<Op, Slot, int32_t>::BytesFor(plan, kTileSize) +
                       2 * kTileThreads * sizeof(typename Op::State);
  return std::abs(plan.input.step) == 1 && plan.length > 0 && whole_lines &&
         HasNarrowIndices(plan) && bytes <= static_cast<size_t>(limits.shared_bytes);
}

template <class Slot, class Op>
absl::Status LaunchScan(const Op& op, const ScanPlan& plan, const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const DeviceLimits limits, CurrentDeviceLimits());
  const bool ragged = plan.offsets != nullptr;
  const bool rows = CanStageRows<Slot, Op>(plan, limits);
  if (rows && !ragged && plan.length > kTileSize / 2)
    return LaunchTiles<Slot>(op, plan, environment);
  if (rows && LinesCanShareAPack<Op>(plan)) {
    UPSWEEP_RETURN_IF_ERROR(LaunchPacks<Slot>(op, plan, environment));
    // Empty lines have nothing but a total.
    if (!ragged || plan.totals.data == nullptr) return absl::OkStatus();
    return LaunchLines<Slot>(op, plan, 0, environment);
  }
  const bool many_columns = std::abs(plan.input.step) > 1 && plan.inner >= kWarpSize / 2 &&
                            plan.strands >= int64_t{kColumnsToFill} * limits.multiprocessors;
  if (plan.length <= kShortLine || many_columns) {
    return LaunchLines<Slot>(op, plan, plan.length, environment);
  }
  if (ragged) UPSWEEP_RETURN_IF_ERROR(LaunchLines<Slot>(op, plan, kShortLine, environment));
  return LaunchPanels<Slot>(op, plan, limits, environment);
}

template <class Op>
absl::Status ChooseSlot(TypeList<>, const Op& op, const ScanPlan& plan,
                        const Environment& environment) {
  return LaunchScan<typename Op::Value>(op, plan, environment);
}

template <class Hot, class... Rest, class Op>
absl::Status ChooseSlot(TypeList<Hot, Rest...>, const Op& op, const ScanPlan& plan,
                        const Environment& environment) {
  const auto suits = [](const Operand& operand) {
    return operand.data == nullptr || operand.dtype == kDTypeOf<Hot>;
  };
  if (suits(plan.input) && suits(plan.coefficients) && suits(plan.output) && suits(plan.totals) &&
      HasNarrowIndices(plan)) {
    return LaunchScan<Hot>(op, plan, environment);
  }
  return ChooseSlot(TypeList<Rest...>(), op, plan, environment);
}

template <ScanOperator Op>
absl::Status RunScan(const Op& op, const ScanPlan& plan, const Environment& environment) {
  if (plan.lines() == 0) return absl::OkStatus();
  if constexpr (requires { typename Op::HotTypes; }) {
    return ChooseSlot(typename Op::HotTypes(), op, plan, environment);
  } else {
    return ChooseSlot(TypeList<>(), op, plan, environment);
  }
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_SCAN_CUH_
