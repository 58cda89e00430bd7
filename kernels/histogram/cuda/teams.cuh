// Shares the samples of several histograms among threads, which read them a batch at a time.

#ifndef UPSWEEP_KERNELS_HISTOGRAM_CUDA_TEAMS_CUH_
#define UPSWEEP_KERNELS_HISTOGRAM_CUDA_TEAMS_CUH_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/cuda/memory.cuh"
#include "upsweep/kernels/cuda/runtime.h"
#include "upsweep/kernels/histogram/cuda/sweep.cuh"
#include "upsweep/kernels/histogram/cuda/tuning.h"
#include "upsweep/kernels/histogram/plan.h"

namespace upsweep::kernels::cuda {

// The histograms that one launch makes of the same rows: one for each channel.
struct Targets {
  static constexpr int kMost = 32;

  SampleLayout layout;
  int count;
  TargetPlan of[kMost];
};

// The types that share kernels: those of one size whose bins are guessed in one type.
template <int kBytes, class Guess>
struct SampleClass {
  static constexpr int kSize = kBytes;
  using Real = Guess;
  using Word = std::conditional_t<kBytes == 8, uint64_t, uint32_t>;

  // Calls visit(T{}) with the storage type of `dtype`, which is of this class.
  template <class Visitor>
  static __device__ __forceinline__ void Visit(DType dtype, const Visitor& visit) {
    VisitDType(dtype, [&]<class T>(T) {
      if constexpr (sizeof(T) == kBytes && std::is_same_v<GuessType<T>, Real>) {
        visit(T{});
      } else {
        __builtin_unreachable();
      }
    });
  }

  template <class T>
  static __device__ __forceinline__ T As(Word word) {
    return BitCast<T>(static_cast<Bits<kBytes>>(word));
  }
};

template <class T>
using ClassOf = SampleClass<sizeof(T), GuessType<T>>;

// A team is the threads of a block that work on one row of one target. Neighbouring threads have
// neighbouring targets, as a row's channels are interleaved. Blocks that read the same memory have
// consecutive numbers, so that they run together and only the first waits for it.
struct Teams {
  static Teams For(const SampleLayout& layout, int targets, int targets_in_block, int threads,
                   int most_rows, int windows) {
    const int room = threads / targets_in_block;
    const auto wanted =
        static_cast<int>(std::min<int64_t>(layout.row_size / kSamplesForEachThread, room));
    const int rows = static_cast<int>(std::min<int64_t>(
        {room / std::max<int>(std::bit_floor<unsigned>(wanted), 1), most_rows, layout.rows}));
    return {targets_in_block, room / rows, rows, windows, CeilDiv(targets, targets_in_block), 1};
  }

  // Has several blocks share each row, in whole waves of `resident` blocks. Starting and ending a
  // block takes as long as `overhead` samples of a row do.
  void SplitRows(const SampleLayout& layout, int64_t resident, int64_t overhead) {
    const int64_t units = blocks(layout);
    // No block's share may overflow the 30 bits of a counter.
    const auto least = CeilDiv(layout.row_size, int64_t{1} << 29);
    const int64_t most = std::max(least, layout.row_size / (size * 8));
    const auto cost = [&](int64_t split) {
      return CeilDiv(units * split, resident) * (layout.row_size / split + overhead);
    };
    blocks_in_row = least;
    for (int waves = 1; waves <= 8; ++waves) {
      const int64_t split = std::clamp(waves * resident / units, least, most);
      if (cost(split) < cost(blocks_in_row)) blocks_in_row = split;
    }
  }

  int64_t blocks(const SampleLayout& layout) const {
    return CeilDiv<int64_t>(layout.rows, rows) * blocks_in_row * target_groups * windows;
  }
  int threads() const { return CeilDiv(targets * size * rows, 32) * 32; }

  // In a block.
  int targets;
  int size;
  int rows;
  // Each block counts one window of the bins.
  int windows;
  int target_groups;
  int64_t blocks_in_row;
};

// A thread's place among the teams.
struct Member {
  __device__ __forceinline__ Member(const Targets& all, const Teams& teams) {
    const uint32_t place = threadIdx.x / teams.targets;
    target_in_block = threadIdx.x - place * teams.targets;
    row_in_block = place / teams.size;
    rank = place - row_in_block * teams.size;
    uint32_t block = blockIdx.x;
    const auto take = [&](uint32_t count) {
      const uint32_t digit = block % count;
      block /= count;
      return digit;
    };
    window = take(teams.windows);
    target = take(teams.target_groups) * teams.targets + target_in_block;
    first = int64_t{take(teams.blocks_in_row)} * teams.size + rank;
    row = int64_t{block} * teams.rows + row_in_block;
    works = row_in_block < teams.rows && row < all.layout.rows && target < all.count;
    if (!works) target = row = row_in_block = 0;
  }

  bool works;
  int target;
  int target_in_block;
  int row_in_block;
  int64_t row;
  int window;
  // In its team, and among the threads of all blocks that share the row.
  int rank;
  int64_t first;
};

// A copy in which what is needed for each sample or bin is Kept. The whole warp calls it.
__device__ __forceinline__ TargetPlan KeptPlan(TargetPlan plan) {
  plan.data = Kept(plan.data);
  plan.repeats = Kept(plan.repeats);
  plan.bins = Kept(plan.bins);
  plan.counts = Kept(plan.counts);
  plan.outliers = Kept(plan.outliers);
  plan.weight_sums = Kept(plan.weight_sums);
  plan.exact_sums = Kept(plan.exact_sums);
  return plan;
}

// Some of a thread's samples: `count` of them, or kMost if that is less. A word may have other bits
// above its sample's.
template <class Class, int kMost>
struct SampleBatch {
  static constexpr int kSize = kMost;

  typename Class::Word words[kMost];
  // In halves. Narrow ones would otherwise be widened as they are loaded, which waits for them.
  Words<kMost> weights;
  int count;
};

// Calls visit(load(left)), where `left` falls from `count` by kStep, with the next load on its way
// meanwhile.
template <int kStep, class Load, class Visit>
__device__ __forceinline__ void Prefetching(int count, const Load& load, const Visit& visit) {
  auto next = load(count);
  UPSWEEP_NO_UNROLL
  for (; count > 0; count -= kStep) {
    const auto current = next;
    next = load(count - kStep);
    visit(current, count);
  }
}

// Reads `count` elements, at most, and leaves the cursor after a whole batch.
template <class T, class Word, int kSize>
__device__ __forceinline__ void Gather(Cursor& from, int count, Word (&words)[kSize]) {
  UPSWEEP_UNROLL
  for (int i = 0; i < kSize; ++i, from.Advance()) {
    if constexpr (sizeof(T) == 16) {
      words[i] = {};
      asm volatile(
          "{ .reg .pred p; setp.gt.s32 p, %5, %6; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
          : "+r"(words[i].x), "+r"(words[i].y), "+r"(words[i].z), "+r"(words[i].w)
          : "l"(from.address()), "r"(count), "r"(i));
    } else {
      words[i] = from.GetIf<T>(i < count);
    }
  }
}

// Calls visit(batch) for all of a member's samples. A thread loads up to kMostChunks of 16 bytes at
// once.
template <class Class, bool kWeighted, int kMostChunks = 3, class Visit>
__device__ __forceinline__ void ForBatches(const Targets& all, const Teams& teams,
                                           const Member& member, int weight_size,
                                           const Visit& visit) {
  using Element = Bits<Class::kSize>;
  const SampleLayout& layout = all.layout;
  const auto* data = static_cast<const Element*>(all.of[member.target].data);
  const int64_t first_sample = member.row * layout.row_size;
  const int64_t threads = teams.blocks_in_row * teams.size;
  const auto share_of = [&](int64_t count) {
    return static_cast<int>(Quotient(count + threads - 1 - member.first, threads));
  };
  const Element* row = data + layout.OffsetOf(layout.samples, first_sample);
  const bool in_chunks = !kWeighted && layout.RowsAreRuns() && layout.samples.step == 1;
  constexpr int kInChunk = 16 / Class::kSize;
  // The samples [head, head + body) are read in batches.
  const int head = in_chunks ? HeadOf(row, layout.row_size) : 0;
  const int64_t body = in_chunks              ? (layout.row_size - head) / kInChunk * kInChunk
                       : layout.RowsAreRuns() ? layout.row_size
                                              : 0;

  const unsigned lanes = __activemask();
  UPSWEEP_NO_UNROLL
  for (int64_t i = member.first; i < layout.row_size - body; i += threads) {
    const int64_t sample = first_sample + (i < head ? i : i + body);
    SampleBatch<Class, 1> single{{data[layout.OffsetOf(layout.samples, sample)]}, {}, 1};
    if constexpr (kWeighted) {
      VisitSize(weight_size, [&]<class T>(T) {
        single.weights.Set(
            0, static_cast<const T*>(layout.weights.data)[layout.OffsetOf(layout.weights, sample)]);
      });
    }
    visit(single);
  }
  // A warp that those have divided would take all that follows twice, and hold up the launch.
  __syncwarp(lanes);

  if (in_chunks) {
    constexpr int kChunks =
        Class::kSize == 2 || std::is_same_v<Class, ClassOf<float>> ? kMostChunks : 2;
    // A chunk of narrow samples is a batch by itself.
    constexpr int kInBatch = Class::kSize <= 2 ? 1 : kChunks;
    struct Chunks {
      uint4 of[kChunks];
    };
    Cursor from(reinterpret_cast<size_t>(row + head) + 16 * member.first, 16 * threads);
    Prefetching<kChunks>(
        share_of(body / kInChunk),
        [&](int left) {
          Chunks chunks;
          Gather<uint4>(from, left, chunks.of);
          return chunks;
        },
        [&](const Chunks& chunks, int left) {
          UPSWEEP_UNROLL
          for (int first = 0; first < kChunks; first += kInBatch) {
            if (first > 0 && first >= left) break;
            SampleBatch<Class, kInBatch * kInChunk> batch{
                .count = (kInBatch == 1 ? 1 : Min(left, kInBatch)) * kInChunk};
            constexpr int kInWord = sizeof(batch.words[0]) / Class::kSize;
            typename Class::Word packed[kInBatch * kInChunk / kInWord];
            memcpy(packed, chunks.of + first, sizeof(packed));
            UPSWEEP_UNROLL
            for (int i = 0; i < kInBatch * kInChunk; ++i) {
              batch.words[i] = packed[i / kInWord] >> (i % kInWord * 8 * Class::kSize);
            }
            visit(batch);
          }
        });
    return;
  }

  using Batch = SampleBatch<Class, kWeighted || Class::kSize == 8 ? 4 : 8>;
  Cursor samples(reinterpret_cast<size_t>(row + member.first * layout.samples.step),
                 threads * layout.samples.step * Class::kSize);
  Cursor weights;
  [[maybe_unused]] int64_t weight_stride = 0;
  if constexpr (kWeighted) {
    const int64_t offset =
        layout.OffsetOf(layout.weights, first_sample) + member.first * layout.weights.step;
    // As with Kept, the shuffle stops the compiler from multiplying anew for each weight.
    weight_stride = __shfl_sync(lanes, threads * layout.weights.step * weight_size, Lane());
    weights = Cursor(Cursor(layout.weights, weight_size, offset).address(), weight_stride);
  }
  Prefetching<Batch::kSize>(
      share_of(body),
      [&](int left) {
        Batch batch{};
        Gather<Element>(samples, left, batch.words);
        if constexpr (kWeighted) {
          Cursor high(weights.address() + sizeof(uint32_t), weight_stride);
          if (weight_size == 8) Gather<uint32_t>(high, left, batch.weights.high);
          VisitSize(Min(weight_size, 4), [&]<class T>(T) {
            if constexpr (sizeof(T) <= 4) Gather<T>(weights, left, batch.weights.low);
          });
        }
        return batch;
      },
      [&](Batch batch, int left) {
        batch.count = left;
        visit(batch);
      });
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_HISTOGRAM_CUDA_TEAMS_CUH_
