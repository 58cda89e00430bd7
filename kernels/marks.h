// A bit for each position, and how many are set before each. Making them reads each flag once, so
// what follows cannot be misled by flags that change.

#ifndef UPSWEEP_KERNELS_MARKS_H_
#define UPSWEEP_KERNELS_MARKS_H_

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/scan.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::kernels {

inline constexpr int kMarksPerWord = 32;

UPSWEEP_INLINE int CountOnes(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  return __builtin_popcount(bits);
#endif
}

struct MarksView {
  UPSWEEP_INLINE bool Has(int64_t position) const {
    return ((bits[position >> 5] >> (position & 31)) & 1) != 0;
  }
  // How many marks there are up to and including a position, less one.
  UPSWEEP_INLINE int64_t NumberOf(int64_t position) const {
    return before[position >> 5] + CountOnes(bits[position >> 5] << (31 - (position & 31))) - 1;
  }

  const uint32_t* bits;
  const int64_t* before;
  const int64_t* total;
};

struct IsFlagged {
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch, bool* flags) const {
    batch.ForEach([&](int i, int64_t position) { flags[i] = mask[position] != 0; });
  }

  const uint8_t* mask;
};

// `test(batch, flags)` sets a flag for each item.
template <class Test>
struct MarkWork {
  static constexpr int kGpuBatch = 1;

  // An item is a word. On a GPU a warp makes its words together, so they are rounded up to 32.
  template <class Batch>
  UPSWEEP_INLINE void operator()(const Batch& batch) const {
#ifdef __CUDA_ARCH__
    const int lane = static_cast<int>(batch.first & 31);
    const int64_t first = (batch.first - lane) * kMarksPerWord;
    uint32_t word = 0;
    const auto vote = [&](int row, bool flag) {
      const uint32_t votes = __ballot_sync(~0U, flag);
      if (row == lane) word = votes;
    };
    if (first + 32 * kMarksPerWord <= length) {
      UPSWEEP_UNROLL
      for (int row = 0; row < 32; row += 16) {
        bool flags[16];
        test(kernels::Batch<16, kMarksPerWord>{first + row * kMarksPerWord + lane, 16}, flags);
        UPSWEEP_UNROLL
        for (int i = 0; i < 16; ++i) vote(row + i, flags[i]);
      }
    } else {
      for (int row = 0; first + row * kMarksPerWord < length; ++row) {
        const int64_t position = first + row * kMarksPerWord + lane;
        bool flag = false;
        if (position < length) test(kernels::Batch<1, 1>{position, 1}, &flag);
        vote(row, flag);
      }
    }
    if (batch.first * kMarksPerWord < length) Put(batch.first, word);
#else
    batch.ForEach([&](int /*i*/, int64_t number) {
      const int64_t first = number * kMarksPerWord;
      bool flags[kMarksPerWord] = {};
      test(kernels::Batch<kMarksPerWord, 1>{first, static_cast<int>(Min<int64_t>(length - first,
                                                                                 kMarksPerWord))},
           flags);
      uint32_t word = 0;
      // The product gathers the low bits of eight bytes in its top byte.
      for (int byte = 0; byte < kMarksPerWord; byte += 8) {
        uint64_t eight = 0;
        memcpy(&eight, flags + byte, sizeof(eight));
        word |= static_cast<uint32_t>((eight * 0x0102040810204080) >> 56) << byte;
      }
      Put(number, word);
    });
#endif
  }

  UPSWEEP_INLINE void Put(int64_t number, uint32_t word) const {
    bits[number] = word;
    counts[number] = CountOnes(word);
  }

  Test test;
  int64_t length;
  uint32_t* bits;
  uint8_t* counts;
};

// The sums of none, one and so on up to all of some counts, as i64.
inline absl::StatusOr<Buffer> SumsBefore(const void* counts, DType dtype, int64_t size,
                                         const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(Buffer sums,
                           Buffer::Allocate((size + 1) * sizeof(int64_t), environment));
  UPSWEEP_RETURN_IF_ERROR(FillBytes(sums.data(), 0, sizeof(int64_t), environment));
  UPSWEEP_RETURN_IF_ERROR(
      Scan(Operator::kSum, {.wrap = true},
           {.input = {counts, dtype, {size}},
            .output = MutableView{sums.data<int64_t>() + 1, DType::kI64, {size}}},
           environment));
  return sums;
}

// Takes less than a byte of scratch memory for each position, and kScratchSlack.
class Marks {
 public:
  template <class Test>
  static absl::StatusOr<Marks> Of(int64_t length, const Test& test,
                                  const Environment& environment) {
    Marks marks;
    const int64_t words = marks.words_ = CeilDiv<int64_t>(length, kMarksPerWord);
    UPSWEEP_ASSIGN_OR_RETURN(marks.bits_, Buffer::Allocate(words * sizeof(uint32_t), environment));
    UPSWEEP_ASSIGN_OR_RETURN(const Buffer counts, Buffer::Allocate(words, environment));
    const MarkWork<Test> work{test, length, marks.bits_.data<uint32_t>(), counts.data<uint8_t>()};
    const bool on_cpu = environment.backend == Backend::kCpu;
    UPSWEEP_RETURN_IF_ERROR(RunBatches(on_cpu ? words : CeilDiv<int64_t>(words, 32) * 32, work,
                                       environment, kMarksPerWord));
    UPSWEEP_ASSIGN_OR_RETURN(marks.before_,
                             SumsBefore(counts.data(), DType::kU8, words, environment));
    return marks;
  }

  MarksView view() const {
    return {bits_.data<uint32_t>(), before_.data<int64_t>(), before_.data<int64_t>() + words_};
  }

 private:
  int64_t words_ = 0;
  Buffer bits_;
  Buffer before_;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_MARKS_H_
