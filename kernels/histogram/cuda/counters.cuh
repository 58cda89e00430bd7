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

  __device__ __forceinline__ void Add(int slot) const {
    asm volatile("red.shared.add.u32 [%0], 1;" ::"r"(own_ + slot * line_bytes_));
  }

  // Where the samples that a batch lacks are counted. It saves a branch for each.
  __device__ __forceinline__ int spare_line() const { return layout_.lines - 1; }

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
  __device__ __forceinline__ int slots() const {
    return Min(layout_.window_size, plan_.bins + kOutlierSlots - first_slot());
  }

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

  __device__ __forceinline__ void Add(bool wanted, int slot) const {
    const auto in_window = static_cast<uint32_t>(slot - first_slot());
    const uint32_t bit = in_window << layout_.log_bits;
    const uint32_t before =
        AddToShared(wanted & (in_window < static_cast<uint32_t>(layout_.window_size)),
                    own_ + bit / 32 * line_bytes_, 1U << bit % 32);
    uint32_t clear = ~before >> bit % 32;
    if ((clear & mask()) != 0) return;
    const int bits = 1 << layout_.log_bits;
    UPSWEEP_NO_UNROLL
    for (int at = bit % 32, owed = 0; at < 32 && slot < plan_.bins + kOutlierSlots;
         at += bits, owed = -1) {
      const bool wraps = (clear & mask()) == 0;
      AtomicAdd(plan_.CounterOf(member_.row, slot++), int64_t{owed} + (wraps ? mask() + 1 : 0));
      if (!wraps) return;
      clear >>= bits;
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

  int held_slot_ = 0;
  uint32_t held_ = 0;
};

// Beside each count, part of the bin's ExactSum: kLimbs signed digits of 32 bits, from the bit
// `base` on. What lies outside them goes straight to global memory.
class WeightedCounters : public Counters {
 public:
  static constexpr int kLimbs = 4;
  static constexpr int kPlanes = 1 + kLimbs;

  // `field` is the ExponentField of the largest weights that are expected.
  __device__ __forceinline__ WeightedCounters(const TargetPlan& plan, const Teams& teams,
                                              const CounterLayout& layout, const Member& member,
                                              uint32_t memory, int field)
      : Counters(plan, teams, layout, member, memory, kPlanes),
        base_(Max(field + 4 - kPlaces, 0)) {}

  __device__ __forceinline__ void Add(bool wanted, int slot, double weight) const {
    const auto line = static_cast<uint32_t>(slot - first_slot());
    wanted &= line < static_cast<uint32_t>(layout_.window_size);
    Counters::Add(wanted ? line : spare_line());
    wanted &= HasSum(slot) & (weight != 0);
    auto [digits, place] = ExactSum::DigitsOf(weight);
    const auto offset = static_cast<uint32_t>(place - base_);
    const bool fits = wanted & (offset < kPlaces) & (ExponentField(weight) != 2047);
    const int plane_bytes = layout_.lines * line_bytes_;
    uint32_t address = own_ + line * line_bytes_ + offset / 32 * plane_bytes;
    // A digit's new value is the low 32 bits of its sum, as a signed number. The rest moves up.
    const auto add = [&](int64_t amount) {
      const auto low = static_cast<uint32_t>(amount);
      const auto before =
          static_cast<int32_t>(AddToShared(fits & (low != 0), address += plane_bytes, low));
      return (amount + before + (int64_t{1} << 31)) >> 32;
    };
    const int64_t upper = digits >> (32 - offset % 32);
    const int64_t rest = add(add(upper + add(static_cast<uint32_t>(digits) << offset % 32)));
    if (fits ? rest == 0 : !wanted) return;
    if (ExponentField(weight) == 2047)
      return ExactSum::NoteNotFinite(weight, &plan_.weight_sums[BinOf(slot)]);
    plan_.exact_sums[BinOf(slot)].AddDigits(fits ? rest : digits,
                                            fits ? base_ + offset / 32 * 32 + 96 : place);
  }

  __device__ __forceinline__ void Flush() const {
    ForLines(slots(), [&](int line, uint64_t count) {
      const int slot = first_slot() + line;
      Deliver(slot, count);
      if (count == 0 || !HasSum(slot)) return;
      const auto pair = [&](int limb) {
        return SumOfCopies<int32_t>((1 + limb) * layout_.lines + line) +
               Int128{SumOfCopies<int32_t>((2 + limb) * layout_.lines + line)} * (int64_t{1} << 32);
      };
      static_assert(kLimbs == 4);
      const Int128 low = pair(0);
      const Int128 high = pair(2) + (low >> 64);
      // The top goes first, which spares the others a borrow from all above.
      ExactSum& sum = plan_.exact_sums[BinOf(slot)];
      sum.AddDigits(high >> 32, base_ + 96);
      sum.AddDigits(static_cast<uint32_t>(high), base_ + 64);
      sum.AddDigits(static_cast<uint64_t>(low), base_);
    });
  }

 private:
  __device__ __forceinline__ bool HasSum(int slot) const {
    return static_cast<uint32_t>(slot - 1) < static_cast<uint32_t>(plan_.bins);
  }
  __device__ __forceinline__ int64_t BinOf(int slot) const {
    return member_.row * plan_.bins + slot - 1;
  }

  // A weight takes three digits, so its lowest bit must be among the first so many.
  static constexpr int kPlaces = 32 * (kLimbs - 2);

  int base_;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_HISTOGRAM_CUDA_COUNTERS_CUH_
