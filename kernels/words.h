// Elements as plain bits, for work that only moves or orders them.

#ifndef UPSWEEP_KERNELS_WORDS_H_
#define UPSWEEP_KERNELS_WORDS_H_

#include <bit>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/batches.h"
#include "upsweep/kernels/dtype.h"

namespace upsweep::kernels {

struct alignas(16) WideWord {
  uint64_t low;
  uint64_t high;
};

// The widest word in which slices of so many bytes can move between two addresses.
inline int WidestWord(int64_t slice_bytes, const void* from, const void* to) {
  return 1 << std::countr_zero(slice_bytes | reinterpret_cast<uintptr_t>(from) |
                               reinterpret_cast<uintptr_t>(to) | sizeof(WideWord));
}

// Returns visit(Word{}) for the unsigned integer of 1, 2, 4 or 8 bytes.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visitor>
UPSWEEP_INLINE decltype(auto) VisitUnsigned(int64_t bytes, const Visitor& visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

// As VisitUnsigned, or with a WideWord for 16 bytes.
template <class Visitor>
decltype(auto) VisitWord(int bytes, const Visitor& visit) {
  return bytes == sizeof(WideWord) ? visit(WideWord{}) : VisitUnsigned(bytes, visit);
}

// The register that holds a word.
template <class Word>
using KeyFor = std::conditional_t<sizeof(Word) == 8, uint64_t, uint32_t>;

// Maps the bits of one type's elements to unsigned keys of the same width and order. -0 is just
// below +0, and every NaN has the greatest key.
template <class Key>
class KeyOrder {
 public:
  explicit KeyOrder(DType dtype)
      : ones_(dtype == DType::kBool ? 1
                                    : static_cast<Key>(~uint64_t{0} >> (64 - 8 * SizeOf(dtype)))),
        sign_(IsUnsigned(dtype) || dtype == DType::kBool ? 0 : ones_ - (ones_ >> 1)),
        float_sign_(IsFloat(dtype) ? sign_ : 0),
        most_(IsFloat(dtype) ? InfinityOf(dtype) : ones_) {}

  // A bool's byte above 1 takes the way of a NaN, to the key 1.
  UPSWEEP_INLINE Key KeyOf(Key bits) const {
    return (bits & ~float_sign_) > most_ ? ones_
                                         : bits ^ ((bits & float_sign_) != 0 ? ones_ : sign_);
  }
  UPSWEEP_INLINE Key BitsOf(Key key) const {
    return key ^ ((~key & float_sign_) != 0 ? ones_ : sign_);
  }
  UPSWEEP_INLINE Key greatest() const { return ones_; }
  UPSWEEP_INLINE bool IsNan(Key key) const { return (float_sign_ != 0) & (key == ones_); }
  UPSWEEP_INLINE Key WithoutNegativeZero(Key key) const {
    return ((float_sign_ != 0) & (key == float_sign_ - 1)) ? float_sign_ : key;
  }

 private:
  static Key InfinityOf(DType dtype) {
    if (dtype == DType::kF64) return static_cast<Key>(BitCast<uint64_t>(kInfinity));
    return dtype == DType::kF32 ? 0x7f800000 : dtype == DType::kBF16 ? 0x7f80 : 0x7c00;
  }

  Key ones_;
  Key sign_;
  Key float_sign_;
  Key most_;  // the greatest magnitude that is a number
};

// Reads dense elements of any type as 64-bit keys.
struct KeyReader {
  KeyReader(const void* elements, DType dtype)
      : data(elements), bytes(static_cast<int>(SizeOf(dtype))), order(dtype) {}

  template <class Batch, class OffsetOf>
  UPSWEEP_INLINE void Read(const Batch& batch, const OffsetOf& offset_of, uint64_t* keys) const {
    const KeyOrder<uint64_t> own = order;
    VisitUnsigned(bytes, [&]<class Word>(Word) {
      const auto* words = static_cast<const Word*>(data);
      batch.ForEach([&](int i, int64_t item) { keys[i] = own.KeyOf(words[offset_of(i, item)]); });
    });
  }

  const void* data;
  int bytes;
  KeyOrder<uint64_t> order;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_WORDS_H_
