#include <bit>
#include <cstdint>

#include "upsweep/kernels/cuda/batches.cuh"
#include "upsweep/kernels/cuda/launch.cuh"
#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/quantile/plan.h"
#include "upsweep/kernels/quantile/rounds.h"

namespace upsweep::kernels {
namespace cuda {
namespace {

constexpr int kMostThreads = 512;
constexpr int kMostLimbs = 67;

// A task is one quantile of one row. Each pass settles a digit of its key, from the top, by a
// histogram of the elements that agree with the digits so far.
struct Passes {
  int bits;  // of a digit
  // A bin's count, or the exact sum of its weights, is an integer of so many 32-bit limbs. The
  // lowest has this place in an ExactSum.
  int limbs;
  int origin;
  // A row is shared between so many blocks. With one, a launch makes all passes.
  int chunks;
  int64_t chunk_size;

  UPSWEEP_INLINE int words() const { return limbs << bits; }
};

// What a task has found. All zeros is the start.
struct Progress {
  uint64_t key;
  unsigned long long nans;
  unsigned long long not_next;  // the complement of the least key that is known to be greater
  unsigned arrivals;
  // Without weights: the rank among the elements that agree.
  QuantilePlan::Position position;
  // With weights: the row's, and the sum of each limb over the bins that were passed over.
  double total;
  uint64_t below[kMostLimbs];
};

__device__ __forceinline__ uint32_t* WordsOf(Progress& progress) {
  return reinterpret_cast<uint32_t*>(&progress);
}

// The block shares out the words of a Progress.
template <class Visit>
__device__ __forceinline__ void ForWords(const Visit& visit) {
  for (unsigned word = threadIdx.x; word < sizeof(Progress) / sizeof(uint32_t); word += blockDim.x)
    visit(static_cast<int>(word));
}

// Each addition passes its own carry on, so their interleaving does not matter.
__device__ __forceinline__ void AddLimbs(uint32_t* histogram, const Passes& passes, int bin,
                                         int limb, Uint128 rest) {
#pragma unroll 1
  for (; rest != 0 && limb < passes.limbs; ++limb) {
    const auto part = static_cast<uint32_t>(rest);
    rest >>= 32;
    if (part != 0 && atomicAdd(&histogram[(limb << passes.bits) + bin], part) > ~part) ++rest;
  }
}

template <class Word, bool kWeighted>
class Task {
 public:
  __device__ Task(const QuantilePlan& plan, const Passes& passes, int64_t number,
                  uint32_t* histogram, Progress& progress)
      : plan_(plan),
        passes_(passes),
        row_(number / plan.q_count),
        number_(number % plan.q_count),
        histogram_(histogram),
        progress_(progress) {}

  // The key's bits from `known` up are settled, and the digit starts at `shift`.
  __device__ __forceinline__ void Count(const KeyOrder<KeyFor<Word>>& order, int chunk, int known,
                                        int shift) const {
    using Key = KeyFor<Word>;
    const Key low = static_cast<Key>(progress_.key);
    const Key span = ~Key{0} >> (8 * sizeof(Key) - known);
    const int64_t begin = chunk * passes_.chunk_size;
    const Word* words = static_cast<const Word*>(plan_.input.data) + row_ * plan_.length + begin;
    const int count = static_cast<int>(Min(passes_.chunk_size, plan_.length - begin));
    uint32_t nans = 0;
    Key next = ~Key{0};
    // Takes so many elements, a warp's width apart, whose reads are under way together.
    const auto take = [&]<int kCount>(Batch<kCount, kWarpSize> batch) {
      Key keys[kCount];
      bool any = false;
      batch.ForEach([&](int i, int64_t at) {
        keys[i] = order.KeyOf(words[at]);
        any |= keys[i] - low <= span;
      });
      if (known == kKeyBits) batch.ForEach([&](int i, int64_t) { nans += order.IsNan(keys[i]); });
      if (!kWeighted && shift == 0) {
        batch.ForEach(
            [&](int i, int64_t) { next = keys[i] > (low | span) ? Min(next, keys[i]) : next; });
      }
      // Lanes that part here would make their next reads apart.
      if (!(kCount > 1 ? __any_sync(kWholeWarp, any) != 0 : any)) return;
      [[maybe_unused]] const int64_t first_weight = row_ * plan_.weight_stride + begin;
      [[maybe_unused]] double weights[kCount];
      if constexpr (kWeighted) {
        LoadBatch(
            batch, plan_.weights, plan_.weight_type,
            [&](int /*i*/, int64_t at) { return first_weight + at; }, weights);
      }
      batch.ForEach([&](int i, int64_t at) {
        const bool agrees = keys[i] - low <= span;
        const int bin = static_cast<int>((keys[i] - low) >> shift);
        if constexpr (!kWeighted) {
          // NaN may be counted, as it is above every rank.
          if (agrees) atomicAdd(&histogram_[bin], 1);
        } else if (!QuantilePlan::IsWeight(weights[i])) {
          AtomicLower(plan_.flaw, first_weight + at);
        } else if (agrees && !order.IsNan(keys[i])) {
          AddWeight(bin, weights[i]);
        }
      });
    };
    constexpr int kAtOnce = kWeighted || sizeof(Word) == 8 ? 8 : 16;
    constexpr int kStretch = kAtOnce * kWarpSize;
    const int threads = static_cast<int>(blockDim.x);
    const int whole = count / kStretch * kStretch;
    for (int at = static_cast<int>(threadIdx.x) / kWarpSize * kStretch; at < whole;
         at += kAtOnce * threads) {
      take(Batch<kAtOnce, kWarpSize>{at + Lane(), kAtOnce});
      __syncwarp();
    }
    for (int at = whole + static_cast<int>(threadIdx.x); at < count; at += threads)
      take(Batch<1, kWarpSize>{at, 1});
    if (nans > 0) atomicAdd(&progress_.nans, nans);
    if (plan_.weights != nullptr || shift > 0) return;
    for (int lanes = kWarpSize / 2; lanes > 0; lanes /= 2)
      next = Min(next, __shfl_xor_sync(kWholeWarp, next, lanes));
    if (Lane() == 0) atomicMax(&progress_.not_next, ~uint64_t{next});
  }

  // Settles the digit by halving its range, and after the last writes the result. The whole block
  // calls it.
  __device__ __forceinline__ void Choose(int known, int shift, uint64_t* sums) const {
    const int bins = 1 << (known - shift);
    if (known == kKeyBits) {
      if constexpr (kWeighted) Sum(0, bins, sums);
      if (threadIdx.x == 0) Begin(sums);
      __syncthreads();
    }
    for (int half = bins / 2; half > 0; half /= 2) {
      Sum(static_cast<int>(progress_.key >> shift) & (bins - 1), half, sums);
      if (threadIdx.x == 0 && !LiesIn(sums)) progress_.key |= static_cast<uint64_t>(half) << shift;
      __syncthreads();
    }
    if (shift > 0) return;
    const uint64_t key = progress_.key;
    const int own = static_cast<int>(key) & (bins - 1);
    const auto count_of = [&](int bin) {
      return histogram_[bin] + (int64_t{histogram_[(1 << passes_.bits) + bin]} << 32);
    };
    for (int bin = own + static_cast<int>(threadIdx.x); !kWeighted && bin < bins;
         bin += static_cast<int>(blockDim.x)) {
      if (count_of(bin) > (bin == own ? progress_.position.rank + 1 : 0)) {
        atomicMax(&progress_.not_next, ~(key + (bin - own)));
        break;
      }
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
    if (plan_.GivesNan(static_cast<int64_t>(progress_.nans))) return plan_.WriteNan(row_, number_);
    plan_.Write(row_, number_, key, ~progress_.not_next, progress_.position.fraction);
  }

  static constexpr int kKeyBits = 8 * sizeof(Word);

 private:
  __device__ __forceinline__ void AddWeight(int bin, double weight) const {
    const auto [digits, place] = ExactSum::DigitsOf(weight);
    // The digits below the origin are zeros.
    const int above = Max(place - passes_.origin, 0);
    const uint64_t kept = static_cast<uint64_t>(digits) >> Clamp(passes_.origin - place, 0, 63);
    AddLimbs(histogram_, passes_, bin, above / 32, Uint128{kept} << (above % 32));
  }

  // Adds up each limb of some bins.
  __device__ __forceinline__ void Sum(int first, int count, uint64_t* sums) const {
    for (int limb = static_cast<int>(threadIdx.x) / kWarpSize; limb < passes_.limbs;
         limb += static_cast<int>(blockDim.x) / kWarpSize) {
      uint64_t sum = 0;
      for (int bin = Lane(); bin < count; bin += kWarpSize)
        sum += histogram_[(limb << passes_.bits) + first + bin];
      for (int lanes = kWarpSize / 2; lanes > 0; lanes /= 2)
        sum += __shfl_xor_sync(kWholeWarp, sum, lanes);
      if (Lane() == 0) sums[limb] = sum;
    }
    __syncthreads();
  }

  // The weight of the bins that were summed, and of all below them.
  __device__ __noinline__ static double Exactly(const uint64_t* below, const uint64_t* sums,
                                                int limbs, int origin) {
    ExactSum through{};
    for (int limb = 0; limb < limbs; ++limb)
      through.AddDigits<false>(Int128{below[limb]} + sums[limb], origin + 32 * limb);
    return through.Round(0);
  }

  // Exactly is slow, and needed only where a rough sum leaves a doubt.
  __device__ __forceinline__ bool Reaches(const uint64_t* sums, double share) const {
    double rough = 0;
    for (int limb = 0; limb < passes_.limbs; ++limb) {
      const uint64_t sum = progress_.below[limb] + sums[limb];
      if (sum != 0) rough += ldexp(static_cast<double>(sum), passes_.origin + 32 * limb - 1074);
    }
    const double lead = rough / progress_.total - share;
    if (fabs(lead) > 1e-12 && rough < kInfinity) return lead > 0;
    return QuantilePlan::Reaches(Exactly(progress_.below, sums, passes_.limbs, passes_.origin),
                                 progress_.total, share);
  }

  __device__ __forceinline__ void Begin(const uint64_t* sums) const {
    const auto nans = static_cast<int64_t>(progress_.nans);
    if constexpr (kWeighted) {
      progress_.total = Exactly(progress_.below, sums, passes_.limbs, passes_.origin);
      plan_.CheckTotal(row_, progress_.total, nans);
    } else if (nans < plan_.length) {
      progress_.position = plan_.PositionOf(plan_.q[number_], plan_.length - nans);
    }
  }

  // Whether the quantile is in the bins that were summed. If not, it passes over them.
  __device__ __forceinline__ bool LiesIn(const uint64_t* sums) const {
    if constexpr (kWeighted) {
      if (Reaches(sums, plan_.q[number_])) return true;
      for (int limb = 0; limb < passes_.limbs; ++limb) progress_.below[limb] += sums[limb];
    } else {
      const auto count = static_cast<int64_t>(sums[0] + (sums[1] << 32));
      if (progress_.position.rank < count) return true;
      progress_.position.rank -= count;
    }
    return false;
  }

  const QuantilePlan& plan_;
  const Passes& passes_;
  const int64_t row_;
  const int64_t number_;
  uint32_t* const histogram_;
  Progress& progress_;
};

// Adds a block's findings to its task's, and says whether it was the last. That block gets them
// all.
__device__ __forceinline__ bool Gather(const Passes& passes, uint32_t* histogram, Progress& own,
                                       uint32_t* shared_histogram, Progress& shared) {
  __shared__ bool is_last;
  const int threads = static_cast<int>(blockDim.x);
  for (int word = static_cast<int>(threadIdx.x); word < passes.words(); word += threads)
    AddLimbs(shared_histogram, passes, word & ((1 << passes.bits) - 1), word >> passes.bits,
             histogram[word]);
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    atomicAdd(&shared.nans, own.nans);
    atomicMax(&shared.not_next, own.not_next);
    __threadfence();
    is_last = static_cast<int>(atomicAdd(&shared.arrivals, 1)) == passes.chunks - 1;
    __threadfence();
    if (is_last) {
      own.nans = atomicAdd(&shared.nans, 0);
      own.not_next = atomicAdd(&shared.not_next, 0);
      own.arrivals = 0;
    }
  }
  __syncthreads();
  if (!is_last) return false;
  for (int word = static_cast<int>(threadIdx.x); word < passes.words(); word += threads)
    histogram[word] = atomicExch(&shared_histogram[word], 0);
  __syncthreads();
  return true;
}

// The blocks of one chunk are neighbours, so that a row's quantiles share its reads in the cache.
template <class Word, bool kWeighted>
__global__ void __launch_bounds__(kMostThreads, 2)
    QuantileKernel(const __grid_constant__ QuantilePlan plan, const __grid_constant__ Passes passes,
                   const KeyOrder<KeyFor<Word>> order, int known, Progress* all_progress,
                   uint32_t* histograms) {
  extern __shared__ uint32_t quantile_histogram[];
  __shared__ Progress progress;
  __shared__ uint64_t sums[kMostLimbs];
  const bool alone = passes.chunks == 1;
  const unsigned tasks = gridDim.x / passes.chunks;
  const int64_t number = blockIdx.x % tasks;
  if (alone) {
    ForWords([&](int word) { WordsOf(progress)[word] = 0; });
  } else {
    ForWords([&](int word) { WordsOf(progress)[word] = WordsOf(all_progress[number])[word]; });
    __syncthreads();
    if (threadIdx.x == 0) progress.nans = 0;
  }
  const Task<Word, kWeighted> task(plan, passes, number, quantile_histogram, progress);
  do {
    const int shift = Max(known - passes.bits, 0);
    for (int word = static_cast<int>(threadIdx.x); word < passes.words();
         word += static_cast<int>(blockDim.x))
      quantile_histogram[word] = 0;
    __syncthreads();
    task.Count(order, static_cast<int>(blockIdx.x / tasks), known, shift);
    __syncthreads();
    if (!alone && !Gather(passes, quantile_histogram, progress,
                          histograms + number * passes.words(), all_progress[number]))
      return;
    task.Choose(known, shift, sums);
    known = shift;
  } while (alone && known > 0);
  if (!alone)
    ForWords([&](int word) { WordsOf(all_progress[number])[word] = WordsOf(progress)[word]; });
}

Passes PlanPasses(const QuantilePlan& plan, int64_t tasks, const DeviceLimits& limits) {
  // Sums of weights have room for 2^40 of the greatest. Every type but f64 lies within f32's range.
  Passes passes{.bits = 11, .limbs = 2};
  if (plan.weights != nullptr)
    passes =
        plan.weight_type == DType::kF64 ? Passes{8, kMostLimbs, 0} : Passes{11, 10, 1074 - 149};
  while (4 * passes.words() > limits.shared_bytes / 2 - 2048) --passes.bits;
  passes.bits = Clamp(static_cast<int>(std::bit_width<uint64_t>(plan.length)) - 2, 4, passes.bits);
  // Rows are not cut if they fill the GPU as they are. A chunk's counts fit one limb.
  const int64_t places = int64_t{2} * limits.multiprocessors;
  const bool fills = 4 * tasks >= 3 * CeilDiv(tasks, places) * places;
  const int64_t chunks = Max(fills ? 1 : Min<int64_t>(6 * places / tasks, plan.length >> 15),
                             CeilDiv<int64_t>(plan.length, 1 << 30));
  passes.chunk_size = CeilDiv<int64_t>(CeilDiv(plan.length, Max<int64_t>(chunks, 1)), 128) * 128;
  passes.chunks = chunks > 1 ? static_cast<int>(CeilDiv(plan.length, passes.chunk_size)) : 1;
  return passes;
}

}  // namespace

absl::Status RunQuantile(const QuantilePlan& plan, const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const DeviceLimits limits, CurrentDeviceLimits());
  const int64_t tasks = plan.rows * plan.q_count;
  const Passes passes = PlanPasses(plan, tasks, limits);
  const int64_t shared_tasks = passes.chunks > 1 ? tasks : 0;
  const int histogram_bytes = passes.words() * int{sizeof(uint32_t)};
  UPSWEEP_ASSIGN_OR_RETURN(
      const Buffer scratch,
      Buffer::Filled(shared_tasks * (sizeof(Progress) + histogram_bytes), 0, environment));
  auto* progress = scratch.data<Progress>();
  const int64_t threads =
      Clamp<int64_t>(std::bit_ceil<uint64_t>(plan.length / 16), kWarpSize, kMostThreads);
  const Grid grid{tasks * passes.chunks, static_cast<int>(threads), histogram_bytes};
  const auto run = [&]<class Word>(Word) {
    const auto kernel =
        plan.weights != nullptr ? QuantileKernel<Word, true> : QuantileKernel<Word, false>;
    for (int known = 8 * sizeof(Word); known > 0;
         known = passes.chunks > 1 ? known - passes.bits : 0) {
      UPSWEEP_RETURN_IF_ERROR(Launch(kernel, grid, environment, plan, passes,
                                     KeyOrder<KeyFor<Word>>(plan.input_type), known, progress,
                                     reinterpret_cast<uint32_t*>(progress + shared_tasks)));
    }
    return absl::OkStatus();
  };
  return VisitUnsigned(plan.input.bytes, run);
}

}  // namespace cuda

UPSWEEP_BATCHES_ON_GPU(DigitCellsWork);

}  // namespace upsweep::kernels
