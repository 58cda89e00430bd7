// Stages a leaf of a row for each thread, in cells that start at a multiple of 32 wherever it lies.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_SPREAD_STAGE_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_SPREAD_STAGE_CUH_

#include <cstdint>

#include "upsweep/kernels/scan/cuda/passes.cuh"
#include "upsweep/kernels/scan/cuda/products.cuh"
#include "upsweep/kernels/scan/cuda/row_stage.cuh"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// A warp moves its leaves one after another, a lane for each element, from a table of their places
// in which each thread has a uint4. A short leaf is filled up with its last element, so that every
// thread can scan a whole one.
template <class Op, class Hot>
class SpreadStage : public RowStage<Op, Hot> {
 public:
  __device__ __forceinline__ SpreadStage(const ScanPlan& plan, const Formats& formats,
                                         uint32_t memory, uint32_t table)
      : RowStage<Op, Hot>(plan, formats, memory),
        table_(table + Warp() * kWarpSize * sizeof(uint4)) {}

  // A whole warp calls these, each thread for its own leaf: `count` elements from position `at`.
  __device__ __forceinline__ void StartLoad(const Line& line, int64_t at, int count) {
    const ScanPlan& plan = this->plan();
    output_ = line.output + (at + plan.shift) * plan.output.step;
    indices_ = line.indices + (at + plan.shift) * plan.indices.step;
    this->turns_values_ = Load(this->values_, plan.input, this->formats_.input.size,
                               line.input + at * plan.input.step, count);
    if constexpr (Multiplies<Op>) {
      if (count > 0) PrefetchFactor(plan, this->formats_.output, output_);
    }
    if constexpr (TakesCoefficients<Op>) {
      if (plan.coefficients.data == nullptr) return;
      if (plan.coefficients.step == 0)
        return this->second_.From(Warp() * kGroupSize).Fill(plan.coefficients, line.coefficients);
      this->turns_second_ = Load(this->second_, plan.coefficients, this->formats_.coefficients.size,
                                 line.coefficients + at * plan.coefficients.step, count);
    }
  }

  __device__ __forceinline__ void Store(int count, bool ends_line) const {
    const ScanPlan& plan = this->plan();
    if (plan.output.data == nullptr) return;
    if (ends_line) count += plan.extra - plan.shift;
    const int size = this->formats_.output.size;
    const Plane values = this->values_.From(Warp() * kGroupSize);
    if (const int cells = CellsOfOneRun(plan.output, output_, count); cells > 0) {
      values.Store(plan.output, size, Shuffle(output_, 0), 0, cells);
    } else {
      VisitSize(size, [&]<class T>(T) { StoreLeaves<T, T>(values, plan.output, output_, count); });
    }
    if constexpr (Multiplies<Op>) {
      if (plan.products != nullptr) MultiplyRuns(values, output_, count, ends_line);
    }
    if constexpr (Indexes<Op>) {
      if (plan.indices.data == nullptr) return;
      StoreLeaves<int32_t, int64_t>(this->second_.From(Warp() * kGroupSize), plan.indices, indices_,
                                    count);
    }
  }

 private:
  struct Place {
    size_t address;
    int last;
  };

  // If the warp's leaves are whole, and lie end to end from its first thread on; otherwise 0.
  static __device__ __forceinline__ int CellsOfOneRun(const Operand& operand, int64_t offset,
                                                      int count) {
    const int leaves = FirstLane(count < kLeafSize);
    if (__any_sync(kWholeWarp, Lane() >= leaves && count > 0)) return 0;
    const bool follows = offset == Shuffle(offset, 0) + Lane() * kLeafSize * operand.step;
    return __all_sync(kWholeWarp, follows || count == 0) ? leaves * kLeafSize : 0;
  }

  // Calls move(first, place_of) for the kRound leaves from each `first` on. place_of(i) gives the
  // address of the i-th of those, and the lane that has its last element.
  template <int kRound, class Move>
  __device__ __forceinline__ void ForLeaves(const Cursor& own, int last, int count,
                                            const Move& move) const {
    const auto place = [&](int leaf) { return Shared<uint4>(table_ + leaf * sizeof(uint4)); };
    place(Lane()).Set({static_cast<uint32_t>(own.address()),
                       static_cast<uint32_t>(own.address() >> 32), static_cast<uint32_t>(last)});
    const int leaves = kWarpSize - __clz(static_cast<int>(__ballot_sync(kWholeWarp, count > 0)));
    __syncwarp();
    UPSWEEP_NO_UNROLL
    for (int first = 0; first < leaves; first += kRound) {
      move(first, [&](int i) {
        const uint4 words = place(first + i).Get();
        return Place{uint64_t{words.y} << 32 | words.x, static_cast<int>(words.z)};
      });
    }
    __syncwarp();
  }

  __device__ __forceinline__ bool Load(const Plane& plane, const Operand& operand, int size,
                                       int64_t offset, int count) const {
    const Plane own = plane.From(Warp() * kGroupSize);
    if (const int cells = CellsOfOneRun(operand, offset, count); cells > 0)
      return own.Load(operand, size, Shuffle(offset, 0), 0, cells);
    VisitSize(size, [&]<class T>(T) {
      constexpr bool kDirect = sizeof(T) >= 4;
      constexpr int kRound = kDirect ? 8 : 16;
      const auto step = static_cast<int>(operand.step * sizeof(T));
      const auto move = [&](int first, const auto& place_of) {
        // An asynchronous copy would have to wait for a read of the table just before it.
        std::conditional_t<kDirect, size_t, uint32_t> round[kRound];
        UPSWEEP_UNROLL
        for (int i = 0; i < kRound; ++i) {
          const auto [address, last] = place_of(i);
          const Cursor from = Cursor(address).After(Min(Lane(), last), step);
          if constexpr (kDirect) {
            round[i] = from.address();
          } else {
            round[i] = from.GetIf<T>(true);
          }
        }
        UPSWEEP_UNROLL
        for (int i = 0; i < kRound; ++i) {
          const Shared<T> cell(own.From(first * kLeafSize).AddressInRow(i));
          if constexpr (kDirect) {
            cell.StartLoad(round[i]);
          } else {
            cell.Set(round[i]);
          }
        }
      };
      // A thread without a leaf gets an element that is always there.
      ForLeaves<kRound>(Cursor(operand, sizeof(T), count > 0 ? offset : 0), Max(count - 1, 0),
                        count, move);
    });
    return false;
  }

  // Turns each cell's low bytes, a Staged, into a T.
  template <class Staged, class T>
  __device__ __forceinline__ void StoreLeaves(const Plane& own, const Operand& operand,
                                              int64_t offset, int count) const {
    constexpr int kRound = 8;
    const auto step = static_cast<int>(operand.step * sizeof(T));
    ForLeaves<kRound>(
        Cursor(operand, sizeof(T), offset), count - 1, count, [&](int first, const auto& place_of) {
          Staged elements[kRound];
          UPSWEEP_UNROLL
          for (int i = 0; i < kRound; ++i)
            elements[i] = Shared<Staged>(own.From(first * kLeafSize).AddressInRow(i)).Get();
          UPSWEEP_UNROLL
          for (int i = 0; i < kRound; ++i) {
            const auto [address, last] = place_of(i);
            if (Lane() <= last)
              Cursor(address).After(Lane(), step).Set(static_cast<T>(elements[i]));
          }
        });
  }

  // A run is of leaves that lie end to end, all whole but the last.
  __device__ __forceinline__ void MultiplyRuns(const Plane& own, int64_t offset, int count,
                                               bool ends_line) const {
    const ScanPlan& plan = this->plan();
    const bool is_joined = (Shuffle(offset, Lane() + 1) == offset + kLeafSize * plan.output.step) &
                           (count == kLeafSize) & (Lane() + 1 < kWarpSize);
    const uint32_t ends = __ballot_sync(kWholeWarp, ends_line);
    const int leaves = FirstLane(count == 0);
    for (int first = 0; first < leaves;) {
      const int last = FirstLane(Lane() >= first && !is_joined);
      const int cells = (last - first) * kLeafSize + Shuffle(count, last);
      StoreProducts(
          plan, this->formats_.output, Shuffle(offset, first) + Lane() * plan.output.step,
          kWarpSize, CeilDiv(cells - Lane(), kWarpSize),
          [&]<class T>(int i, T) { return Shared<T>(own.AddressInRow(first + i)).Get(); },
          [&](int i) {
            return (__funnelshift_rc(ends, 0, first + i) & 1) == 0 ||
                   Lane() + 1 < Min(cells - i * kLeafSize, kLeafSize);
          });
      first = last + 1;
    }
  }

  uint32_t table_;
  int64_t output_ = 0;
  int64_t indices_ = 0;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_SPREAD_STAGE_CUH_
