// Runs simple work on either back end, from one source.
//
// A work is a trivially copyable object. `work(batch)` handles some of its items, and other threads
// handle the others at the same time. It may have:
//
//   kGpuBatch   how many items a GPU's thread takes at once, if not 8
//   Notes       what a thread gathers over many batches: it then calls `work(batch, notes)` for
//               each, and `work.Report(notes)` at the end
//
// For CUDA, some file must name the work in UPSWEEP_BATCHES_ON_GPU: see cuda/batches.cuh.

#ifndef UPSWEEP_KERNELS_BATCHES_H_
#define UPSWEEP_KERNELS_BATCHES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "upsweep/kernels/cpu/parallel.h"
#include "upsweep/kernels/environment.h"
#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/portable.h"

namespace upsweep::kernels {

// Up to kSize items, kStep apart. A GPU's thread takes every 256th, so that a warp's are adjacent.
// Its batches are all full, so that no branch keeps their reads from being under way together.
template <int kItems, int kApart>
struct Batch {
  static constexpr int kSize = kItems;
  static constexpr int kStep = kApart;

  // Calls visit(i, item) for each.
  template <class Visit>
  UPSWEEP_INLINE void ForEach(const Visit& visit) const {
#ifdef __CUDA_ARCH__
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (i < count) visit(i, first + i * kStep);
    }
#else
    for (int i = 0, end = count; i < end; ++i) visit(i, first + int64_t{i} * kStep);
#endif
  }

  int64_t first;
  int count;  // at least 1
};

// These two branch on the type once for the batch. `offset_of(i, item)` counts elements.
template <class Batch, class OffsetOf, class Value>
UPSWEEP_INLINE void LoadBatch(const Batch& batch, const void* data, DType dtype,
                              const OffsetOf& offset_of, Value* values) {
  VisitDType(dtype, [&]<class T>(T) {
    batch.ForEach([&](int i, int64_t item) {
      if constexpr (kLoads<Value, T>) {
        values[i] = Widen<Value>(static_cast<const T*>(data)[offset_of(i, item)]);
      } else {
        values[i] = {};
      }
    });
  });
}

template <class Batch, class OffsetOf, class Value>
UPSWEEP_INLINE void StoreBatch(const Batch& batch, void* data, DType dtype,
                               const OffsetOf& offset_of, const Value* values) {
  VisitDType(dtype, [&]<class T>(T) {
    if constexpr (kStores<Value, T>) {
      batch.ForEach([&](int i, int64_t item) {
        static_cast<T*>(data)[offset_of(i, item)] = Narrow<T>(values[i]);
      });
    }
  });
}

// The offset of each item is its number.
struct InOrder {
  UPSWEEP_INLINE int64_t operator()(int /*i*/, int64_t item) const { return item; }
};

template <class Work>
concept TakesNotes = requires { typename Work::Notes; };

namespace cpu {

using Run = Batch<256, 1>;

// Covers the items [begin, end), unless the brake stops it.
template <class Visit>
void ForBatches(int64_t begin, int64_t end, const Environment& environment, const Visit& visit) {
  for (; begin < end && environment.Proceeds(); begin += Run::kSize) {
    visit(Run{begin, static_cast<int>(Min<int64_t>(end - begin, Run::kSize))});
  }
}

}  // namespace cpu

namespace cuda {
template <class Work>
absl::Status LaunchBatches(int64_t items, const Work& work, const Environment& environment);
}  // namespace cuda

// `cost` is about how many elements an item stands for.
template <class Work>
absl::Status RunCpuBatches(int64_t items, const Work& work, const Environment& environment,
                           int cost) {
  const auto run = [&](int64_t begin, int64_t end, int /*thread*/) {
    cpu::With(cpu::InstructionsFor(environment), [&] {
      // No store can change a copy, so its fields stay in registers.
      const Work own = work;  // NOLINT(performance-unnecessary-copy-initialization)
      if constexpr (TakesNotes<Work>) {
        typename Work::Notes notes;
        cpu::ForBatches(begin, end, environment, [&](cpu::Run batch) { own(batch, notes); });
        own.Report(notes);
      } else {
        cpu::ForBatches(begin, end, environment, [&](cpu::Run batch) { own(batch); });
      }
    });
  };
  cpu::ParallelFor(items, cpu::ThreadsFor(items * cost, environment), run);
  return environment.StatusOfBrake();
}

template <class Work>
absl::Status RunBatches(int64_t items, const Work& work, const Environment& environment,
                        int cost = 1) {
  if (environment.backend == Backend::kCuda) {
#if UPSWEEP_HAS_CUDA
    return cuda::LaunchBatches(items, work, environment);
#else
    return NoCudaError();
#endif
  }
  return RunCpuBatches(items, work, environment, cost);
}

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_BATCHES_H_
