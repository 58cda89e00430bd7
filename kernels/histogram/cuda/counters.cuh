// The three ways in which a block counts in shared memory, which must start as zeros.
//
// A team's counters are planes of 32-bit words, with a line for each slot of the block's window.
// A line has `columns` words: one for each of the block's targets, in as many copies as keep a
// warp's threads out of each other's way.

#ifndef UPSWEEP_KERNELS_HISTOGRAM_CUDA_COUNTERS_CUH_
#define UPSWEEP_KERNELS_HISTOGRAM_CUDA_COUNTERS_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/memory.cuh"
#include "upsweep/kernels/histogram/cuda/teams.cuh"

namespace upsweep::kernels::cuda {

struct CounterLayout {
  int window_size;
  int copies;
  // Of each plane, with one to spare.
  int lines;
  // For PackedCounters: each counter has 2^log_bits bits.
  int log_bits;
  // Whether the block alone counts its rows, and so stores their counts rather than adding to them.
  bool stores;
  // Whether it then rounds their sums too, whose ExactSums nobody has cleared.
  bool rounds;
};

// Adds to a word if that is wanted, and returns what it held, or else 0.
__device__ __forceinline__ uint32_t AddToShared(bool wanted, uint32_t address, uint32_t amount) {
  uint32_t before = 0;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p atom.shared.add.u32 %0, [%1], %2; }"
               : "+r"(before)
               : "r"(address), "r"(amount), "r"(uint32_t{wanted}));
  return before;
}

class Counters {
 public:
  static constexpr int kPlanes = 1;

  __device__ __forceinline__ Counters(const TargetPlan& plan, const Teams& teams,
                                      const CounterLayout& layout, const Member& member,
                                      uint32_t memory, int planes = kPlanes)
      : plan_(plan),
        teams_(teams),
        layout_(layout),
        member_(member),
        line_bytes_(4 * teams.targets * layout.copies),
        first_copy_(memory + member.row_in_block * planes * layout.lines * line_bytes_ +
                    4 * member.target_in_block),
        own_(first_copy_ + CopyOffset(member.rank)) {}

  // For the first `count`. The others go to the spare line, which saves a branch for each.
  template <int kSize>
  __device__ __forceinline__ void Add(int count, const int (&slots)[kSize]) const {
    UPSWEEP_UNROLL
    for (int i = 0; i < kSize; ++i) Count(i < count, slots[i]);
  }

  __device__ __forceinline__ int slots() const {
    return Min(layout_.window_size, plan_.bins + kOutlierSlots - first_slot());
  }

  // Calls visit(line, count) for the member's share of the lines.
  template <class Visit>
  __device__ __forceinline__ void ForLines(int lines, const Visit& visit) const {
    for (int line = member_.rank; line < lines; line += teams_.size)
      visit(line, SumOfCopies<uint32_t>(line));
  }

  __device__ __forceinline__ void Deliver(int slot, uint64_t count) const {
    if (layout_.stores) {
      *plan_.CounterOf(member_.row, slot) = count;
    } else if (count != 0) {
      AtomicAdd(plan_.CounterOf(member_.row, slot), count);
    }
  }

 protected:
  __device__ __forceinline__ void Count(bool wanted, int line) const {
    asm volatile("red.shared.add.u32 [%0], 1;" ::"r"(own_ + (wanted ? line : layout_.lines - 1) *
                                                                line_bytes_));
  }

  __device__ __forceinline__ int CopyOffset(int number) const {
    return 4 * teams_.targets * (number & (layout_.copies - 1));
  }

  template <class Word>
  __device__ __forceinline__ int64_t SumOfCopies(int line) const {
    int64_t sum = 0;
    for (int copy = 0; copy < layout_.copies; ++copy) {
      sum += Shared<Word>(first_copy_ + line * line_bytes_ + CopyOffset(copy + member_.rank)).Get();
    }
    return sum;
  }

  __device__ __forceinline__ int first_slot() const { return member_.window * layout_.window_size; }

  const TargetPlan& plan_;
  const Teams& teams_;
  const CounterLayout& layout_;
  const Member& member_;
  int line_bytes_;
  uint32_t first_copy_;
  uint32_t own_;
};

// For many bins: several counters share a word. Whoever makes one wrap around settles that in
// global memory, and takes back what the next has gained by it.
class PackedCounters : public Counters {
 public:
  using Counters::Counters;

  // For the first `count`. All are added before any is checked, so that they wait together.
  template <int kSize>
  __device__ __forceinline__ void Add(int count, const int (&slots)[kSize]) const {
    const auto bit_of = [&](int i) {
      return static_cast<uint32_t>(slots[i] - first_slot()) << layout_.log_bits;
    };
    uint32_t before[kSize];
    UPSWEEP_UNROLL
    for (int i = 0; i < kSize; ++i) {
      const bool is_own = static_cast<uint32_t>(slots[i] - first_slot()) <
                          static_cast<uint32_t>(layout_.window_size);
      before[i] = AddToShared((i < count) & is_own, own_ + bit_of(i) / 32 * line_bytes_,
                              1U << bit_of(i) % 32);
    }
    bool any_wraps = false;
    UPSWEEP_UNROLL
    for (int i = 0; i < kSize; ++i) any_wraps |= IsFull(before[i], bit_of(i) % 32);
    if (!any_wraps) return;
    UPSWEEP_UNROLL
    for (int i = 0; i < kSize; ++i) {
      if (IsFull(before[i], bit_of(i) % 32)) SettleWrap(slots[i], before[i], bit_of(i) % 32);
    }
  }

  // For equal samples, which would otherwise queue for one word. Release must follow.
  __device__ __forceinline__ void AddRun(int slot, int count) {
    if (slot != held_slot_) Release();
    held_slot_ = slot;
    held_ += count;
  }

  __device__ __forceinline__ void Release() {
    if (member_.window == 0) Deliver(held_slot_, held_);
    held_ = 0;
  }

  __device__ __forceinline__ void Flush() const {
    for (int slot = member_.rank; slot < slots(); slot += teams_.size) {
      const uint32_t word =
          Shared<uint32_t>(own_ + (slot >> (5 - layout_.log_bits)) * line_bytes_).Get();
      Deliver(first_slot() + slot, word >> (slot << layout_.log_bits) % 32 & mask());
    }
  }

 private:
  __device__ __forceinline__ uint32_t mask() const { return (1U << (1 << layout_.log_bits)) - 1; }

  __device__ __forceinline__ bool IsFull(uint32_t word, int at) const {
    return (~(word >> at) & mask()) == 0;
  }

  // The slot's counter was at this bit of the word.
  __device__ __forceinline__ void SettleWrap(int slot, uint32_t word, int at) const {
    UPSWEEP_NO_UNROLL
    for (int owed = 0; at < 32 && slot < plan_.bins + kOutlierSlots;
         at += 1 << layout_.log_bits, owed = -1) {
      const bool wraps = IsFull(word, at);
      AtomicAdd(plan_.CounterOf(member_.row, slot++), int64_t{owed} + (wraps ? mask() + 1 : 0));
      if (!wraps) return;
    }
  }

  int held_slot_ = 0;
  uint32_t held_ = 0;
};

// Beside each count, part of the bin's ExactSum: kLimbs words, kLimbBits apart from the bit `base`
// on. Only the highest is signed. What lies outside them goes straight to global memory.
class WeightedCounters : public Counters {
 public:
  static constexpr int kLimbs = 4;
  static constexpr int kPlanes = 1 + kLimbs;

  // `field` is the ExponentField of the largest weights that are expected.
  __device__ __forceinline__ WeightedCounters(const TargetPlan& plan, const Teams& teams,
                                              const CounterLayout& layout, const Member& member,
                                              uint32_t memory, int field)
      : Counters(plan, teams, layout, member, memory, kPlanes),
        idle_line_(Kept(Lane() % layout.lines)),
        // An f64's last place is its field - 1, and it has 53 bits. This leaves 3 more above them.
        base_(Clamp(field + 55 - kTopBits, kTopPlace, 2045) - kTopPlace) {}

  // For the first `count`. Each step is taken for all of them, so that they wait together. Here and
  // in Flush, true_slot(slot) is where in global memory a slot's count and sum belong.
  template <int kSize, class TrueSlot>
  __device__ __forceinline__ void Add(int count, const int (&slots)[kSize],
                                      const double (&weights)[kSize],
                                      const TrueSlot& true_slot) const {
    const auto for_each = [](const auto& visit) __attribute__((always_inline)) {
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) visit(i);
    };
    const auto line_of = [&](int i) { return static_cast<uint32_t>(slots[i] - first_slot()); };
    const auto is_wanted = [&](int i) {
      return (i < count) & (line_of(i) < static_cast<uint32_t>(layout_.window_size));
    };
    const auto fits = [&](int i) {
      return fabs(weights[i]) < PowerOfTwo(base_ + kTopPlace + kTopBits - 1074);
    };
    double rests[kSize];
    uint32_t words[kSize];
    bool all_fit = true;
    for_each([&](int i) {
      Count(is_wanted(i), line_of(i));
      // Adding 0 somewhere costs less than a branch, after which the next would wait for this.
      words[i] = own_ + (is_wanted(i) ? line_of(i) : idle_line_) * line_bytes_;
      rests[i] = (is_wanted(i) & fits(i)) ? weights[i] : 0;
      all_fit &= fits(i);
    });

    // Takes the nearest multiple of the limb's unit from each rest, by rounding a sum to that.
    // Returns whether any is left.
    int32_t digits[kLimbs + 1][kSize] = {};
    const auto take = [&](int limb) __attribute__((always_inline)) {
      const double shifter = __hiloint2double((base_ + limb * kLimbBits + 1) << 20 | 1 << 19, 0);
      bool any = false;
      for_each([&](int i) {
        const double shifted = rests[i] + shifter;
        digits[limb][i] = __double2loint(shifted);
        any |= (rests[i] -= shifted - shifter) != 0;
      });
      return any;
    };
    // What a word loses by wrapping around joins the next digit.
    const auto add = [&](int limb) __attribute__((always_inline)) {
      const uint32_t plane = (1 + limb) * layout_.lines * line_bytes_;
      for_each([&](int i) {
        const int32_t digit = digits[limb][i];
        const uint32_t before =
            AddToShared(true, words[i] + plane, digit) ^ (limb == kLimbs - 1 ? 1U << 31 : 0);
        digits[limb + 1][i] +=
            static_cast<int32_t>((int64_t{digit} + before) >> 32) * (1 << (32 - kLimbBits));
      });
    };
    static_assert(kLimbs == 4);
    take(3);
    if (take(2)) {
      if (take(1)) {
        all_fit &= !take(0);
        add(0);
      }
      add(1);
    }
    add(2);
    add(3);
    for_each([&](int i) { all_fit &= digits[kLimbs][i] == 0; });
    if (all_fit) return;
    for_each([&](int i) {
      const double rest = fits(i) ? rests[i] : weights[i];
      if (is_wanted(i) && (rest != 0 || digits[kLimbs][i] != 0))
        Spill(true_slot(slots[i]), rest, digits[kLimbs][i]);
    });
  }

  template <class TrueSlot>
  __device__ __forceinline__ void Flush(int lines, const TrueSlot& true_slot) const {
    ForLines(lines, [&](int line, uint64_t count) {
      const int slot = true_slot(first_slot() + line);
      Deliver(slot, count % kClaimed);
      if (!HasSum(slot) || (count == 0 && !layout_.rounds)) return;
      Int128 digits = SumOfCopies<int32_t>(kLimbs * layout_.lines + line);
      for (int limb = kLimbs - 2; limb >= 0; --limb)
        digits =
            digits * (1 << kLimbBits) + SumOfCopies<uint32_t>((1 + limb) * layout_.lines + line);
      const int64_t bin = BinOf(slot);
      if (layout_.rounds && count < kClaimed) {
        plan_.weight_sums[bin] = BitCast<uint64_t>(ExactSum::RoundDigits(digits, base_));
        return;
      }
      // The top goes first, which spares the rest a borrow from all above.
      plan_.exact_sums[bin].AddDigits(digits >> 64, base_ + 64);
      plan_.exact_sums[bin].AddDigits(static_cast<uint64_t>(digits), base_);
      if (layout_.rounds) plan_.RoundWeights(bin);
    });
  }

 private:
  // Two bits under a word's 32 leave a digit room for its sign and a carry.
  static constexpr int kLimbBits = 30;
  static constexpr int kTopPlace = (kLimbs - 1) * kLimbBits;
  // Of the highest digit. Few enough that its word seldom overflows.
  static constexpr int kTopBits = 20;
  // Above the count, in the first copy.
  static constexpr uint32_t kClaimed = 1U << 30;
  static constexpr uint32_t kCleared = 1U << 31;

  __device__ __forceinline__ bool HasSum(int slot) const {
    return static_cast<uint32_t>(slot - 1) < static_cast<uint32_t>(plan_.bins);
  }
  __device__ __forceinline__ int64_t BinOf(int slot) const {
    return member_.row * plan_.bins + slot - 1;
  }

  __device__ __forceinline__ void Spill(int slot, double weight, int32_t carry) const {
    if (!HasSum(slot)) return;
    if (layout_.rounds) ClearOnce(slot);
    ExactSum& sum = plan_.exact_sums[BinOf(slot)];
    sum.Add(weight, &plan_.weight_sums[BinOf(slot)]);
    sum.AddDigits(carry, base_ + kLimbs * kLimbBits);
  }

  // The first thread that needs a bin's sum in global memory clears it, and others wait for that.
  __device__ __forceinline__ void ClearOnce(int slot) const {
    auto* word = static_cast<uint32_t*>(
        __cvta_shared_to_generic(first_copy_ + (slot - first_slot()) * line_bytes_));
    if ((atomicOr(word, kClaimed) & kClaimed) == 0) {
      plan_.exact_sums[BinOf(slot)] = {};
      plan_.weight_sums[BinOf(slot)] = 0;
      __threadfence();
      atomicOr(word, kCleared);
    }
    while ((atomicOr(word, 0) & kCleared) == 0) {
    }
    __threadfence();
  }

  int idle_line_;
  int base_;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_HISTOGRAM_CUDA_COUNTERS_CUH_
