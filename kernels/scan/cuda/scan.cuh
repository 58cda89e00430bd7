// Picks the kernels for a scan. All of them fold in the order of order.h, so the choice never
// changes a result.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_SCAN_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_SCAN_CUH_

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "absl/status/status.h"
#include "upsweep/kernels/scan/cuda/line_kernel.cuh"
#include "upsweep/kernels/scan/cuda/pack_kernel.cuh"
#include "upsweep/kernels/scan/cuda/panel_kernel.cuh"
#include "upsweep/kernels/scan/cuda/segment_kernel.cuh"
#include "upsweep/kernels/scan/cuda/short_kernel.cuh"
#include "upsweep/kernels/scan/cuda/spread_kernel.cuh"
#include "upsweep/kernels/scan/cuda/tile_kernel.cuh"
#include "upsweep/kernels/scan/operators/config.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// What the tile, spread and pack kernels need.
template <class Op>
bool CanStageRows(const ScanPlan& plan, const DeviceLimits& limits) {
  const bool narrow_indices = plan.indices.data == nullptr ||
                              plan.first_index + plan.length <= std::numeric_limits<int32_t>::max();
  // With room to align the stage.
  const size_t bytes =
      RowStageBytes(plan) + std::max(sizeof(TileShared<Op>), sizeof(PackShared<Op>)) + 128;
  return std::abs(plan.input.step) == 1 && plan.length > 0 && narrow_indices &&
         bytes <= static_cast<size_t>(limits.shared_bytes);
}

template <class Hot, class Op>
absl::Status LaunchScan(const Op& op, const ScanPlan& plan, const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const DeviceLimits limits, CurrentDeviceLimits());
  const bool ragged = plan.offsets != nullptr;
  const bool rows = CanStageRows<Op>(plan, limits);
  const int64_t mean = plan.length / plan.segments;
  if (rows && mean > (ragged ? kRaggedTiledLine : kTileSize / 2))
    return LaunchTiles<Hot>(op, plan, limits, environment);
  const bool has_carry = plan.carry_in != nullptr || plan.carry_out != nullptr;
  if (rows && !has_carry && (!ragged || plan.inner == 1)) {
    if (SuitsPackKernel<Op>(plan)) return LaunchPacks<Hot>(op, plan, environment);
    if (SuitsSpreadKernel(plan)) return LaunchSpread<Hot>(op, plan, environment);
  }
  if (!ragged && SuitsShortKernel(plan)) return LaunchShortLines(op, plan, environment);
  const bool many_columns = ColumnsOf(plan) >= kWarpSize / 2 &&
                            plan.strands >= int64_t{kColumnsToFill} * limits.multiprocessors;
  if (plan.length <= kShortLine || many_columns) {
    return ragged ? LaunchSegments(op, plan, plan.length, limits, environment)
                  : LaunchLines(op, plan, limits, environment);
  }
  if (ragged) UPSWEEP_RETURN_IF_ERROR(LaunchSegments(op, plan, kShortLine, limits, environment));
  return LaunchPanels<Hot>(op, plan, limits, environment);
}

template <class Op>
absl::Status ChooseTypes(TypeList<>, const Op& op, const ScanPlan& plan,
                         const Environment& environment) {
  return LaunchScan<void>(op, plan, environment);
}

template <class Hot, class... Rest, class Op>
absl::Status ChooseTypes(TypeList<Hot, Rest...>, const Op& op, const ScanPlan& plan,
                         const Environment& environment) {
  const auto suits = [](const Operand& operand) {
    return operand.data == nullptr || operand.dtype == kDTypeOf<Hot>;
  };
  if (suits(plan.input) && suits(plan.coefficients) && suits(plan.output) && suits(plan.totals)) {
    return LaunchScan<Hot>(op, plan, environment);
  }
  return ChooseTypes(TypeList<Rest...>(), op, plan, environment);
}

template <ScanOperator Op>
absl::Status RunScan(const Op& op, const ScanPlan& plan, const Environment& environment) {
  if (plan.lines() == 0) return absl::OkStatus();
  return ChooseTypes(HotTypesOf<Op>(), op, plan, environment);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_SCAN_CUH_
