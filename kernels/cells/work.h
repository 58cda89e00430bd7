// The passes that make edges, and number the samples' cells.

#ifndef UPSWEEP_KERNELS_CELLS_WORK_H_
#define UPSWEEP_KERNELS_CELLS_WORK_H_

#include <cstdint>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/cells/cells.h"
#include "upsweep/kernels/histogram/binner.h"
#include "upsweep/kernels/histogram/plan.h"

namespace upsweep::kernels {

// One coordinate of the samples.
struct Coordinate {
  // Calls visit(elements) with those of a batch, in their own type.
  template <class Batch, class Visit>
  UPSWEEP_INLINE void Load(const Batch& batch, const Visit& visit) const {
    VisitDType(dtype, [&]<class T>(T) {
      T elements[Batch::kSize];
      batch.ForEach([&](int i, int64_t sample) {
        elements[i] = static_cast<const T*>(plan.data)[sample * step];
      });
      visit(elements);
    });
  }

  TargetPlan plan;
  DType dtype;
  int64_t step;
};

struct RangeWork {
  using Notes = Span;

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch, Span& all) const {
    Sample samples[Batch::kSize];
    of.Load(batch, [&](const auto* elements) {
      batch.ForEach([&](int i, int64_t) { samples[i] = SampleOf(elements[i], of.plan.absolute); });
    });
    if (of.plan.edges_per_row == 0)
      return batch.ForEach([&](int i, int64_t) { all.Cover(samples[i]); });
    batch.ForEach([&](int i, int64_t sample) {
      Span own;
      own.Cover(samples[i]);
      of.plan.NoteSpan(groups.GroupOf(sample), own);
    });
  }
  UPSWEEP_INLINE void Report(const Span& all) const { of.plan.NoteSpan(0, all); }

  Coordinate of;
  GroupsView groups;
};

// An item is an edge of a row. The first pass tries NumPy's, and the second settles them.
struct EdgesWork {
  static constexpr int kGpuBatch = 1;

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    batch.ForEach([&](int /*i*/, int64_t item) {
      const int64_t row = Quotient(item, plan.bins + 1);
      const auto edge = static_cast<int32_t>(item - row * (plan.bins + 1));
      const EvenEdges edges(plan, row);
      if (!settles) return TryNumPyEdge(plan, edges, row, edge);
      guesses_in_f32 ? SettleEdge<float>(plan, edges, row, edge)
                     : SettleEdge<double>(plan, edges, row, edge);
    });
  }

  TargetPlan plan;
  bool guesses_in_f32;
  bool settles;
};

// Lists the cells that `number(batch, cells)` finds: as i16 where that holds them all, as they are
// written and read once each.
template <class Number>
struct ListWork {
  static constexpr int kGpuBatch = Number::kGpuBatch;

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
    int32_t cells[Batch::kSize];
    number(batch, cells);
    if (dtype == DType::kI16) {
      batch.ForEach([&](int i, int64_t sample) {
        static_cast<int16_t*>(data)[sample] = static_cast<int16_t>(cells[i]);
      });
    } else {
      batch.ForEach([&](int i, int64_t sample) { static_cast<int32_t*>(data)[sample] = cells[i]; });
    }
  }

  Number number;
  void* data;
  DType dtype;
};

// A sample with a NaN gets -1, and another that is in no bin the number after the last.
struct JointCells {
  static constexpr int kGpuBatch = 8;

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch, int32_t* cells) const {
    batch.ForEach([&](int i, int64_t) { cells[i] = 0; });
    int32_t so_far = 1;
    UPSWEEP_NO_UNROLL
    for (int dimension = 0; dimension < dimensions; ++dimension) {
      const Coordinate& of = coordinates[dimension];
      int32_t slots[Batch::kSize];
      of.Load(batch, [&]<class T>(const T* elements) {
        const Binner<T> binner(of.plan, 0);
        batch.ForEach([&](int i, int64_t) { slots[i] = binner.SlotOf(elements[i]); });
      });
      const int32_t bins = of.plan.bins;
      batch.ForEach([&](int i, int64_t) {
        const bool outside = (cells[i] == so_far) | (slots[i] == 0) | (slots[i] > bins);
        const int32_t cell = outside ? so_far * bins : cells[i] * bins + slots[i] - 1;
        cells[i] = ((cells[i] < 0) | (slots[i] == bins + 2)) ? -1 : cell;
      });
      so_far *= bins;
    }
  }

  Coordinate coordinates[kMaxDimensions];
  int dimensions;
};

// All groups' bins come first, and then their outliers.
struct GroupCells {
  static constexpr int kGpuBatch = 2;

  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch, int32_t* cells) const {
    const TargetPlan& plan = of.plan;
    of.Load(batch, [&]<class T>(const T* elements) {
      const Binner<T> common(plan, 0);
      batch.ForEach([&](int i, int64_t sample) {
        const int64_t row = groups.GroupOf(sample);
        const int32_t slot =
            (plan.edges_per_row == 0 ? common : Binner<T>(plan, row)).SlotOf(elements[i]);
        const int64_t outlier =
            plan.rows * plan.bins + row * kOutlierSlots + (slot == 0 ? 0 : slot - plan.bins);
        cells[i] = static_cast<int32_t>(slot > 0 && slot <= plan.bins ? row * plan.bins + slot - 1
                                                                      : outlier);
      });
    });
  }

  Coordinate of;
  GroupsView groups;
};

namespace cuda {
// Counts in shared memory, with no list, if the cells fit there. Says whether it did.
template <class Number>
absl::StatusOr<bool> CountDirectly(const Number& number, int64_t samples, int64_t cells,
                                   const HistogramTarget& target, const Environment& environment);
}  // namespace cuda

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_CELLS_WORK_H_
