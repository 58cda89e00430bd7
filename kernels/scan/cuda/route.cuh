// Plans how a block moves one leaf for each thread between global and shared memory.
//
// A thread's elements are a column of cells, and neighbouring threads have neighbouring lines. A
// run is the threads whose lines lie side by side in an operand.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_ROUTE_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_ROUTE_CUH_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/cuda/runtime.h"
#include "upsweep/kernels/scan/cuda/formats.cuh"
#include "upsweep/kernels/scan/cuda/tuning.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// Divides numbers up to 256 by one of them.
class SmallDivisor {
 public:
  SmallDivisor() = default;
  explicit SmallDivisor(int divisor) : divisor_(divisor), factor_(65536 / divisor + 1) {}

  UPSWEEP_INLINE int value() const { return divisor_; }
  UPSWEEP_INLINE int Quotient(int number) const { return number * factor_ >> 16; }
  UPSWEEP_INLINE int Remainder(int number) const { return number - Quotient(number) * divisor_; }

 private:
  int divisor_ = 1;
  int factor_ = 0;
};

struct Route {
  enum class Kind : uint8_t {
    kOwn,      // each thread moves its own elements
    kByRun,    // each run moves its own, in units that span several of its threads
    kByBlock,  // the block moves one run after another, as their rows are shorter than a sector
  };

  Kind kind;
  // The bytes of one access, and the log2 of the threads whose elements it has.
  int unit;
  int span_bits;
  // Of a run: its threads, and the accesses that make one of its rows.
  SmallDivisor width;
  SmallDivisor units_across;
  // For kByBlock: the block moves so many rows, of so many runs, at once.
  SmallDivisor rows_at_once;
  SmallDivisor runs_at_once;
  int runs;
};

// How many of the plan's lines lie side by side, if they are its input's innermost axis.
inline int64_t ColumnsOf(const ScanPlan& plan) {
  const int rank = plan.strand_extents.rank;
  const int64_t columns = rank > 0 ? plan.strand_extents.of[rank - 1] : 1;
  return plan.inner % columns == 0 && std::abs(plan.input.step) > 1 ? columns : 1;
}

inline bool HasAdjacentResults(const ScanPlan& plan) {
  return ColumnsOf(plan) > 1 && plan.output.strides[plan.strand_extents.rank - 1] == 1;
}

// Whether results skip shared memory. Neighbours' then fill sectors together, and wider ones leave
// room for more threads.
inline bool WritesInPlace(const ScanPlan& plan) {
  const Formats formats = Formats::Of(plan);
  return plan.output.data == nullptr ||
         (formats.output.size > formats.input.size && plan.products == nullptr &&
          HasAdjacentResults(plan) && ColumnsOf(plan) * formats.output.size >= kInPlaceRowBytes);
}

inline Formats LeafFormats(const ScanPlan& plan, bool in_place) {
  Formats formats = Formats::Of(plan);
  if (in_place) formats.cell_size = formats.input.size;
  // The loops for fixed types stage their results.
  if (in_place && plan.output.data != nullptr) formats.are_alike = false;
  return formats;
}

inline int LeafBytes(const ScanPlan& plan) {
  const Formats formats = LeafFormats(plan, WritesInPlace(plan));
  return kLeafSize *
         (formats.cell_size + (plan.coefficients.step != 0 ? formats.coefficients.size : 0));
}

struct LeafLayout {
  Formats formats;
  int threads;
  // The most elements that a thread has.
  int capacity;
  Route input;
  Route coefficients;
  Route output;
  // Whether any thread moves another's elements.
  bool is_shared;
  bool writes_in_place;
  // In bytes: from one of a thread's cells to the next, and where the coefficients' start. One
  // cell holds a coefficient that is the same all along the line.
  int pitch;
  int coefficient_pitch;
  int coefficients_start;
  int bytes;

  int block_threads() const { return CeilDiv(threads, 32) * 32; }
  // With the two tables of places, or so many bytes for each thread that lie over them.
  int BlockBytes(int for_each_thread = 0) const {
    return bytes + block_threads() * std::max(16, for_each_thread);
  }
};

inline Route RouteOf(const ScanPlan& plan, const Operand& operand, int size, int cell_size,
                     int lines, const LeafLayout& layout) {
  constexpr int kSector = 32;
  const Route own{Route::Kind::kOwn, size};
  if (operand.data == nullptr || operand.step == 0) return own;
  int width = 1;
  int unit = size;
  bool by_run = false;
  if (std::abs(operand.step) > 1) {
    const int64_t columns = ColumnsOf(plan);
    const int last = plan.strand_extents.rank - 1;
    if (columns == 1 || operand.strides[last] != 1) return own;
    width = lines % columns == 0 ? static_cast<int>(columns) : lines;
    // Every row of every run must start on a unit's boundary.
    auto boundaries = static_cast<int64_t>(reinterpret_cast<size_t>(operand.data)) |
                      (columns | width | operand.step) * size | kSector;
    for (int axis = 0; axis < last; ++axis) boundaries |= operand.strides[axis] * size;
    by_run = width * size >= kSector || width > kSector;
    // Units of wide elements gain nothing unless they fill sectors together.
    if (size == cell_size && (size < 4 || boundaries % kSector == 0)) {
      unit = std::clamp(static_cast<int>(boundaries & -boundaries), size, 16);
    }
    if (unit == size && (by_run || width >= kOwnColumns)) return own;
  }
  const int units_across = width * size / unit;
  const int rows =
      std::min<int>(layout.capacity, std::bit_floor<unsigned>(layout.threads / units_across));
  return {by_run ? Route::Kind::kByRun : Route::Kind::kByBlock,
          unit,
          std::countr_zero<unsigned>(unit / size),
          SmallDivisor(width),
          SmallDivisor(units_across),
          SmallDivisor(rows),
          SmallDivisor(layout.threads / units_across / rows),
          layout.threads / width};
}

// `lines` of the plan's are side by side, and `threads` is a multiple of that.
inline LeafLayout LayOutLeaves(const ScanPlan& plan, int lines, int threads, int capacity,
                               bool in_place) {
  const Formats formats = LeafFormats(plan, in_place);
  LeafLayout layout{formats, threads, capacity};
  layout.writes_in_place = in_place;
  const int coefficient_size = plan.coefficients.data != nullptr ? formats.coefficients.size : 0;
  layout.input = RouteOf(plan, plan.input, formats.input.size, formats.cell_size, lines, layout);
  layout.output = RouteOf(plan, in_place ? Operand() : plan.output, formats.output.size,
                          formats.cell_size, lines, layout);
  layout.coefficients =
      RouteOf(plan, plan.coefficients, coefficient_size, coefficient_size, lines, layout);
  for (const Route& route : {layout.input, layout.coefficients, layout.output}) {
    layout.is_shared = layout.is_shared || route.kind != Route::Kind::kOwn;
  }
  // The padding spreads the rows that a warp moves at once over the banks. Every unit divides it.
  const auto pitch = [&](int cell_size, const Route& one, const Route& other) {
    const int row = std::max(one.width.value(), other.width.value()) * cell_size;
    return layout.block_threads() * cell_size + (row < 128 ? CeilDiv(row, 4) * 4 : 0);
  };
  layout.pitch = pitch(formats.cell_size, layout.input, layout.output);
  const int coefficient_row = pitch(coefficient_size, layout.coefficients, layout.coefficients);
  layout.coefficient_pitch = plan.coefficients.step != 0 ? coefficient_row : 0;
  // Threads may read and write whole batches.
  const int rows = CeilDiv(capacity, 8) * 8;
  layout.coefficients_start = rows * layout.pitch;
  layout.bytes = layout.coefficients_start +
                 CeilDiv(std::max(rows * layout.coefficient_pitch, coefficient_row), 16) * 16;
  return layout;
}

// For a block in which each thread has a strand of its own.
inline LeafLayout LayOutLines(const ScanPlan& plan, bool in_place, const DeviceLimits& limits) {
  int threads = kLineThreads;
  while (threads * LeafBytes(plan) > limits.shared_bytes * 3 / 4) threads /= 2;
  // A few columns are best moved all together.
  const int64_t columns = ColumnsOf(plan);
  if (columns < kWarpSize) threads -= threads % columns;
  return LayOutLeaves(plan, threads, threads,
                      static_cast<int>(std::clamp<int64_t>(plan.length, 1, kLeafSize)), in_place);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_ROUTE_CUH_
