// Stages a leaf for each thread, from operands of any layout, for the line, segment and panel
// kernels.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_LEAF_STAGE_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_LEAF_STAGE_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/cuda/memory.cuh"
#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/scan/cuda/formats.cuh"
#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/products.cuh"
#include "upsweep/kernels/scan/cuda/route.cuh"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// With kSeveralLeaves, a thread's cells hold pieces of several, so a batch must stay within its
// own.
template <class Op, class Hot, bool kSeveralLeaves = false>
class LeafStage {
 public:
  static constexpr bool kHasFixedTypes = !std::is_void_v<Hot>;
  static constexpr bool kCanFixTypes = true;
  static constexpr bool kAlignsBatches = false;

  __device__ __forceinline__ LeafStage(const ScanPlan& plan, const LeafLayout& layout,
                                       uint32_t memory)
      : plan_(plan), layout_(layout), formats_(layout.formats.For<Hot>()), memory_(memory) {}

  __device__ __forceinline__ const ScanPlan& plan() const { return plan_; }

  // See passes.cuh.
  template <class Visit>
  __device__ __forceinline__ void WithFixedTypes(const Visit& visit) const {
    formats_.IfAlike<Op, Hot>(
        [&]<class T>(T) { visit(LeafStage<Op, T, kSeveralLeaves>(plan_, layout_, memory_)); });
  }

  // The whole block calls these, each thread with its own leaf, whose elements count from 0.
  __device__ __forceinline__ void StartLoad(const Line& line, const Leaf& leaf) const {
    const Cursor input(plan_.input, formats_.input.size, line.input + leaf.at * plan_.input.step);
    const Cursor coefficients(plan_.coefficients, formats_.coefficients.size,
                              line.coefficients + leaf.at * plan_.coefficients.step);
    if (layout_.is_shared) {
      Announce(0, input, leaf.end);
      if constexpr (TakesCoefficients<Op>) Announce(1, coefficients, leaf.end);
      __syncthreads();
    }
    Move<true>(layout_.input, input, leaf.end, plan_.input.step * formats_.input.size, Values(), 0);
    if constexpr (Multiplies<Op>) {
      // Neighbours have neighbouring columns, so each asks for other rows.
      for (int i = Lane() % 8; i < leaf.end; i += 8)
        PrefetchFactor(plan_, formats_.output, line.output + (leaf.at + i) * plan_.output.step);
    }
    if constexpr (TakesCoefficients<Op>) {
      if (plan_.coefficients.data == nullptr) return;
      const int count = plan_.coefficients.step != 0 ? leaf.end : Min(leaf.end, 1);
      Move<true>(layout_.coefficients, coefficients, count,
                 plan_.coefficients.step * formats_.coefficients.size, Coefficients(), 1);
    }
  }

  __device__ __forceinline__ void FinishLoad() const {
    AwaitLoads();
    if (layout_.is_shared) __syncthreads();
  }

  __device__ __forceinline__ void Store(const Line& line, const Leaf& leaf) const {
    if (layout_.writes_in_place) return;
    const Cursor output(plan_.output, formats_.output.size,
                        line.output + (leaf.at + plan_.shift) * plan_.output.step);
    const int count = Stored(line, leaf);
    if (layout_.is_shared) {
      Announce(0, output, count);
      __syncthreads();
    }
    Move<false>(layout_.output, output, count, plan_.output.step * formats_.output.size, Values(),
                0);
    if constexpr (Multiplies<Op>) {
      if (plan_.products == nullptr) return;
      const int followed = leaf.Ends(line) ? count - 1 : count;
      StoreProducts(
          plan_, formats_.output, line.output + leaf.at * plan_.output.step, 1, count,
          [&]<class T>(int i, T) { return Shared<T>(Values().At(i, threadIdx.x)).Get(); },
          [&](int i) { return i < followed; });
    }
  }

  // Indices go straight to global memory, as even one column of them fills a quarter of a sector.
  // Call this before a walk.
  __device__ __forceinline__ void Aim(const Line& line, const Leaf& leaf) {
    output_ = Cursor(plan_.output, formats_.output.size,
                     line.output + (leaf.at + plan_.shift) * plan_.output.step);
    indices_ = Cursor(plan_.indices, sizeof(int64_t),
                      line.indices + (leaf.at + plan_.shift) * plan_.indices.step);
    stored_ = Stored(line, leaf);
  }

  __device__ __forceinline__ void WriteIndex(int at, int64_t index) const {
    if (at < stored_) indices_.Set(index);
    indices_.Advance();
  }

  template <class Batch>
  __device__ __forceinline__ void ReadValues(const Stretch& cells, Batch& values) const {
    Values().template Read<false>(formats_.input.dtype, cells, values);
  }
  template <class Batch>
  __device__ __forceinline__ void ReadCoefficients(const Stretch& cells, Batch& values) const {
    Coefficients().template Read<true>(formats_.coefficients.dtype, cells, values);
  }
  template <class Value, int kSize>
  __device__ __forceinline__ void WriteValues(const Stretch& cells,
                                              const Value (&values)[kSize]) const {
    if (!kHasFixedTypes && layout_.writes_in_place) {
      if (plan_.output.data == nullptr) return;
      return Encode(formats_.output, values, [&]<class T>(T(&elements)[kSize]) {
        UPSWEEP_UNROLL
        for (int i = 0; i < kSize; ++i, output_.Advance()) {
          if (cells.at + i < stored_) output_.Set(elements[i]);
        }
      });
    }
    const uint32_t first = Values().At(cells.at, threadIdx.x);
    const auto write = [&]<class T>(T(&elements)[kSize]) {
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) {
        if (!kSeveralLeaves || i < cells.count)
          Shared<T>(first + i * layout_.pitch).Set(elements[i]);
      }
    };
    HasNan(values) ? Encode(formats_.output, values, write)
                   : Encode<true>(formats_.output, values, write);
  }

  // Replaces a staged result.
  __device__ __forceinline__ void WriteValue(int at, typename Op::Value value) const {
    if (layout_.writes_in_place) return;
    Encode(formats_.output, {value},
           [&]<class T>(T(&element)[1]) { Shared<T>(Values().At(at, threadIdx.x)).Set(*element); });
  }

 private:
  static constexpr int kCountShift = 56;
  static constexpr uint64_t kAddressMask = (uint64_t{1} << kCountShift) - 1;

  struct Grid {
    __device__ __forceinline__ uint32_t At(int element, int thread) const {
      return memory + element * pitch + thread * cell_size;
    }

    template <bool kFloatsOnly, class Value, int kSize>
    __device__ __forceinline__ void Read(DType dtype, const Stretch& cells,
                                         Value (&values)[kSize]) const {
      const uint32_t first = At(cells.at, threadIdx.x);
      const int last = (kSeveralLeaves ? cells.count : kSize) - 1;
      Decode<kFloatsOnly>(dtype, values, [&]<class T>(T(&elements)[kSize]) {
        UPSWEEP_UNROLL
        for (int i = 0; i < kSize; ++i) elements[i] = Shared<T>(first + Min(i, last) * pitch).Get();
      });
    }

    uint32_t memory;
    int pitch;
    int cell_size;
  };

  struct Access {
    Cursor element;
    bool wanted = false;
  };

  __device__ __forceinline__ Grid Values() const {
    return {memory_, layout_.pitch, formats_.cell_size};
  }
  __device__ __forceinline__ Grid Coefficients() const {
    return {memory_ + layout_.coefficients_start, layout_.coefficient_pitch,
            formats_.coefficients.size};
  }

  __device__ __forceinline__ int Stored(const Line& line, const Leaf& leaf) const {
    return leaf.Ends(line) ? leaf.end + plan_.extra - plan_.shift : leaf.end;
  }

  // While operands are on the move, each has a table after the cells: the address of each thread's
  // first element, with their count in its top byte.
  __device__ __forceinline__ uint32_t PlaceOf(int table, int thread) const {
    return memory_ + layout_.bytes + (table * blockDim.x + thread) * sizeof(uint64_t);
  }

  __device__ __forceinline__ void Announce(int table, const Cursor& first, int count) const {
    const uint64_t place = static_cast<uint64_t>(count) << kCountShift | first.address();
    Shared<uint64_t>(PlaceOf(table, threadIdx.x)).Set(count > 0 ? place : 0);
  }

  // Makes `count` accesses, to the cells at `cell + i * cell_step`. next(wanted) gives each in
  // turn, and unwanted ones up to the end of a round.
  template <bool kLoads, class Unit, class Next>
  static __device__ __forceinline__ void MoveUnits(int count, uint32_t cell, int cell_step,
                                                   const Next& next) {
    // There is no asynchronous copy of so little.
    constexpr bool kThroughRegisters = kLoads && sizeof(Unit) < 4;
    constexpr int kRound = kThroughRegisters ? 16 : 4;
    UPSWEEP_NO_UNROLL
    for (; count > 0; count -= kRound, cell += kRound * cell_step) {
      // All reads of a round come before its writes.
      [[maybe_unused]] std::conditional_t<(sizeof(Unit) < 4), uint32_t, Unit> units[kRound] = {};
      Access accesses[kRound];
      UPSWEEP_UNROLL
      for (int i = 0; i < kRound; ++i) {
        accesses[i] = next(i < count);
        if constexpr (kThroughRegisters) {
          units[i] = accesses[i].element.template GetIf<Unit>(accesses[i].wanted);
        } else if constexpr (!kLoads) {
          if (i < count) units[i] = Shared<Unit>(cell + i * cell_step).Get();
        }
      }
      UPSWEEP_UNROLL
      for (int i = 0; i < kRound; ++i) {
        const Shared<Unit> own(cell + i * cell_step);
        if constexpr (kThroughRegisters) {
          if (i < count) own.Set(units[i]);
        } else if constexpr (kLoads) {
          if (accesses[i].wanted) own.StartLoad(accesses[i].element.address());
        } else {
          if (accesses[i].wanted) accesses[i].element.template Set<Unit>(units[i]);
        }
      }
    }
  }

  template <class Visitor>
  static __device__ __forceinline__ void VisitUnit(int unit, const Visitor& visit) {
    unit == 16 ? visit(uint4{}) : VisitSize(unit, visit);
  }

  // `first` and `count` are of the thread's own elements.
  template <bool kLoads>
  __device__ __forceinline__ void Move(const Route& route, Cursor first, int count,
                                       int64_t step_bytes, const Grid& grid, int table) const {
    const auto thread = static_cast<int>(threadIdx.x);
    if (thread >= layout_.threads) return;
    if (route.kind == Route::Kind::kByBlock)
      return MoveByBlock<kLoads>(route, step_bytes, grid, table);
    uint32_t cell = grid.At(0, thread);
    if (route.kind == Route::Kind::kByRun) {
      const int in_run = route.width.Remainder(thread);
      const int row = route.units_across.Quotient(in_run);
      const int owner = thread - in_run + (route.units_across.Remainder(in_run) << route.span_bits);
      const uint64_t place = Shared<uint64_t>(PlaceOf(table, owner)).Get();
      first = Cursor((place & kAddressMask) + row * step_bytes, step_bytes << route.span_bits);
      count = -((row - static_cast<int>(place >> kCountShift)) >> route.span_bits);
      cell = grid.At(row, owner);
    }
    VisitUnit(route.unit, [&]<class Unit>(Unit) {
      MoveUnits<kLoads, Unit>(count, cell, grid.pitch << route.span_bits, [&](bool wanted) {
        const Access access{first, wanted};
        first.Advance();
        return access;
      });
    });
  }

  template <bool kLoads>
  __device__ __forceinline__ void MoveByBlock(const Route& route, int64_t step_bytes,
                                              const Grid& grid, int table) const {
    const int row = route.units_across.Quotient(threadIdx.x);
    const int run = route.rows_at_once.Quotient(row);
    if (run >= route.runs_at_once.value()) return;
    const int owner =
        run * route.width.value() + (route.units_across.Remainder(threadIdx.x) << route.span_bits);
    const int owner_step = route.runs_at_once.value() * route.width.value();
    const int count = run < route.runs ? route.runs_at_once.Quotient(route.runs - 1 - run) + 1 : 0;
    UPSWEEP_NO_UNROLL
    for (int element = route.rows_at_once.Remainder(row); element < layout_.capacity;
         element += route.rows_at_once.value()) {
      // Added to a place, it leaves the element's address, and a top byte that is not negative if
      // the element is there.
      const uint64_t shift =
          element * step_bytes - (static_cast<uint64_t>(element + 1) << kCountShift);
      uint32_t place = PlaceOf(table, owner);
      VisitUnit(route.unit, [&]<class Unit>(Unit) {
        MoveUnits<kLoads, Unit>(
            count, grid.At(element, owner), owner_step * grid.cell_size, [&](bool wanted) {
              const uint64_t word = Shared<uint64_t>(wanted ? place : PlaceOf(0, 0)).Get() + shift;
              place += owner_step * sizeof(uint64_t);
              return Access{Cursor(word & kAddressMask), wanted && static_cast<int64_t>(word) >= 0};
            });
      });
    }
  }

  const ScanPlan& plan_;
  const LeafLayout& layout_;
  Formats formats_;
  uint32_t memory_;
  mutable Cursor output_;
  mutable Cursor indices_;
  int stored_ = 0;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_LEAF_STAGE_CUH_
