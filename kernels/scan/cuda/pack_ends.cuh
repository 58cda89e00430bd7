// What the pack kernel does for each line once it has its results: overflows, totals and initial
// values.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_PACK_ENDS_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_PACK_ENDS_CUH_

#include <cstdint>

#include "upsweep/kernels/scan/cuda/pack.cuh"
#include "upsweep/kernels/scan/cuda/row_stage.cuh"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

// Reports the first overflow of each line among the thread's elements, which start at `begin`.
__device__ __forceinline__ void ReportOverflows(const ScanPlan& plan, const Pack& pack, int begin,
                                                uint64_t overflows) {
  const LineSequence sequence(plan);
  while (overflows != 0) {
    const int i = __ffsll(overflows) - 1;
    const int64_t element = pack.start + begin + i;
    const int64_t line = sequence.Holding(element, pack.first, pack.first + pack.lines);
    plan.ReportOverflow(plan.LineWithId(sequence.Id(line)), element - sequence.Start(line));
    const int64_t rest = i + sequence.Start(line + 1) - element;
    overflows = rest < 64 ? overflows >> rest << rest : 0;
  }
}

// For each line that ends in the pack: takes its last result as its total. Exclusive results are
// stored one place on, so the next line's initial value then replaces that one.
template <class Op, class Hot>
__device__ __forceinline__ void CloseLines(const Op& op, const ScanPlan& plan, const Pack& pack,
                                           const RowStage<Op, Hot>& stage) {
  const PackLines lines(plan, pack);
  const bool is_exclusive = plan.shift > plan.extra;
  const Carry<Op> fresh = FreshCarry(op, plan, pack.line.id);
  if (is_exclusive && threadIdx.x == 0 && pack.at == 0) BeginLine(op, plan, pack.line, fresh);
  const StagedResult initial = stage.ResultOf(op, fresh.running);
  const int64_t closed = pack.closed ? lines.count() : lines.count() - 1;
  for (int64_t i = threadIdx.x; i < closed; i += kTileThreads) {
    const int last = lines.Start(i + 1) - 1;
    if (plan.offsets != nullptr && last < lines.Start(i)) continue;
    if (plan.totals.data != nullptr) stage.StoreTotal(last, lines.Id(i));
    if (is_exclusive && i + 1 < lines.count()) stage.WriteResult(last, initial);
  }
}

// Enough for a bit for each slot of a pack without empty lines.
inline constexpr int kInitialWords = 2 * kTileSize / 32;

// Stores lines that each start with their initial value. Threads take the output's slots in order,
// and a bit for each says whether it is an initial one. The whole block calls it.
template <class Op, class Hot>
__device__ __forceinline__ void StoreApart(const Op& op, const ScanPlan& plan, const Pack& pack,
                                           const RowStage<Op, Hot>& stage,
                                           uint32_t (&initials)[kInitialWords]) {
  const PackLines lines(plan, pack);
  const Carry<Op> fresh = FreshCarry(op, plan, pack.line.id);
  const StagedResult initial = stage.ResultOf(op, fresh.running);
  // Slots count from the first line's initial one, as if that were just before the pack.
  const int64_t end = pack.size + lines.count();
  int64_t started = pack.at > 0 ? 1 : 0;
  for (int64_t first = started; first < end; first += 32 * kInitialWords) {
    const auto slots = static_cast<int>(Min<int64_t>(end - first, 32 * kInitialWords));
    if (first > 1) __syncthreads();
    for (int word = threadIdx.x; word < kInitialWords; word += kTileThreads) initials[word] = 0;
    __syncthreads();
    for (int64_t i = started + threadIdx.x; i < lines.count(); i += kTileThreads) {
      const int64_t slot = lines.Start(i) + i - first;
      if (slot >= slots) break;
      atomicOr(&initials[slot / 32], 1U << slot % 32);
      if (fresh.overflowed) plan.ReportOverflow({lines.Id(i), 1}, -1);
    }
    __syncthreads();

    const int words = CeilDiv(slots, 32);
    const int own_words = CeilDiv(words, kTileWarps);
    const int begin = Warp() * own_words;
    // Those before the warp's words, and in the high half all.
    uint32_t counts = 0;
    for (int word = Lane(); word < words; word += kWarpSize)
      counts += __popc(initials[word]) * (word < begin ? 0x10001 : 0x10000);
    for (int distance = 1; distance < kWarpSize; distance *= 2)
      counts += __shfl_xor_sync(kWholeWarp, counts, distance);
    const auto first_cell = static_cast<int>(first - started);
    const int own_end = plan.output.data != nullptr ? Min(slots, 32 * (begin + own_words)) : 0;
    stage.StoreSlots(pack.line, pack.at + first + 32 * begin + Lane(), [&](const auto& store) {
      int before = counts & 0xffff;
#pragma unroll 2
      for (int slot = 32 * begin + Lane(); slot < own_end; slot += 32) {
        const uint32_t word = initials[slot / 32];
        const int earlier = before + __popc(word & ((1U << Lane()) - 1));
        store(first_cell + slot - earlier, (word >> Lane() & 1) != 0, initial);
        before += __popc(word);
      }
    });
    started += counts >> 16;
  }
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_PACK_ENDS_CUH_
