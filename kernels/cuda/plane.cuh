// A run of cells in shared memory, between coalesced global accesses and a thread for each leaf.

#ifndef UPSWEEP_KERNELS_CUDA_PLANE_CUH_
#define UPSWEEP_KERNELS_CUDA_PLANE_CUH_

#include <cstdint>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/cuda/memory.cuh"
#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/layout.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels::cuda {

// Its 16-byte chunks are permuted within each 128 bytes, so that neither consecutive cells nor the
// same chunk of consecutive leaves meet in a bank. Its address is a multiple of 128.
class Plane {
 public:
  __device__ __forceinline__ Plane(uint32_t memory, int cell_size)
      : memory_(memory), cell_size_(cell_size) {}

  __device__ __forceinline__ uint32_t memory() const { return memory_; }

  // The low bytes of a cell.
  template <class T>
  __device__ __forceinline__ Shared<T> At(int index) const {
    return AtByte<T>(index * cell_size_);
  }

  // Read leaves the values past the stretch unspecified.
  template <bool kFloatsOnly, class Value, int kSize>
  __device__ __forceinline__ void Read(Format format, const Stretch& stretch,
                                       Value (&values)[kSize]) const {
    const bool whole = stretch.aligned && stretch.count == kSize;
    if (whole && format.size == cell_size_) {
      return Decode<kFloatsOnly>(format.dtype, values,
                                 [&](auto& elements) { MoveVectors<true>(stretch.at, elements); });
    }
    Words<kSize> words;
    if (whole && cell_size_ == 8 && !kFloatsOnly) {
      uint64_t cells[kSize];
      MoveVectors<true>(stretch.at, cells);
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) words.Set(i, cells[i]);
    } else {
      uint32_t cells[kSize];
      Locate(stretch, cells);
      VisitSize(format.size, [&]<class T>(T) {
        UPSWEEP_UNROLL
        for (int i = 0; i < kSize; ++i) words.Set(i, Shared<T>(cells[i]).Get());
      });
    }
    Decode<kFloatsOnly>(format.dtype, values, words);
  }

  template <class Value, int kSize>
  __device__ __forceinline__ void Write(Format format, const Stretch& stretch,
                                        const Value (&values)[kSize]) const {
    const bool whole = stretch.aligned && stretch.count == kSize;
    if (whole & (format.size == cell_size_) & !HasNan(values)) {
      return Encode<true>(format, values,
                          [&](auto& elements) { MoveVectors<false>(stretch.at, elements); });
    }
    uint32_t cells[kSize];
    Locate(stretch, cells);
    Encode(format, values, [&]<class T>(T(&elements)[kSize]) {
      // Backwards, so that the last element is stored over those that are not wanted.
      UPSWEEP_UNROLL
      for (int i = kSize - 1; i >= 0; --i) Shared<T>(cells[i]).Set(elements[i]);
    });
  }

  // The part from `index` on, a multiple of 512. It must have kGroupSize cells if they are under 4
  // bytes, or are loaded backwards.
  __device__ __forceinline__ Plane From(int index) const {
    return {memory_ + index * cell_size_, cell_size_};
  }

  // A whole warp calls these, to move those of the first kGroupSize cells that are in [begin, end).
  // Cell i belongs at the operand's element `offset + i * step`, which has `size` bytes. A load is
  // complete after AwaitLoads and, if it returns true, Turn.
  __device__ __forceinline__ bool Load(const Operand& operand, int size, int64_t offset, int begin,
                                       int end) const {
    const Cursor first(operand, size, offset);
    if (MovesChunks(operand, size, first, begin, end)) {
      ForChunks(operand, first, end,
                [](Shared<uint4> cells, size_t from) { cells.StartLoad(from); });
      return operand.step < 0;
    }
    VisitSize(size, [&]<class T>(T) {
      if constexpr (sizeof(T) < 4) {
        if (MovesWords(operand, size, begin, end)) {
          return Plane(memory_, sizeof(T)).LoadWords<T>(operand, offset, begin, end);
        }
      }
      LoadElements<T>(operand, offset, begin, end);
    });
    return false;
  }

  // Sets the cells of the lane's own leaf to one element that fills them.
  __device__ __forceinline__ void Fill(const Operand& operand, int64_t offset) const {
    uint64_t bits = 0;
    VisitSize(cell_size_, [&]<class T>(T) {
      bits = Cursor(operand, sizeof(T), offset).GetIf<T>(true) * (~uint64_t{0} / T(~T{}));
    });
    const auto low = static_cast<uint32_t>(bits);
    const auto high = static_cast<uint32_t>(bits >> 32);
    for (int at = 0; at < kLeafSize * cell_size_; at += 16)
      AtByte<uint4>(Lane() * kLeafSize * cell_size_ + at).Set({low, high, low, high});
  }

  // Puts the cells of each chunk that the lane has loaded backwards in order.
  __device__ __forceinline__ void Turn() const {
#pragma unroll 4
    for (int row = 0; row < 2 * cell_size_; ++row) {
      const Shared<uint4> cells = AtByte<uint4>((row * kWarpSize + Lane()) * 16);
      cells.Set(Turned(cells.Get()));
    }
  }

  __device__ __forceinline__ void Store(const Operand& operand, int size, int64_t offset, int begin,
                                        int end) const {
    const Cursor first(operand, size, offset);
    if (MovesChunks(operand, size, first, begin, end)) {
      if (operand.step < 0) {
        return ForChunks(operand, first, end, [&](Shared<uint4> cells, size_t to) {
          Cursor(to).Set(Turned(cells.Get()));
        });
      }
      return ForChunks(operand, first, end,
                       [](Shared<uint4> cells, size_t to) { Cursor(to).Set(cells.Get()); });
    }
    VisitSize(size, [&]<class T>(T) {
      if constexpr (sizeof(T) < 4) {
        if (MovesWords(operand, size, begin, end)) {
          return Plane(memory_, sizeof(T)).StoreWords<T>(operand, offset, begin, end);
        }
      }
      StoreElements<T, T>(operand, offset, begin, end);
    });
  }

  // Of cell 32 row + lane, in a form that lets the rows of a batch share their addresses.
  __device__ __forceinline__ uint32_t AddressInRow(int row) const {
    const uint32_t start = row * kWarpSize * cell_size_;
    return ((memory_ + Lane() * cell_size_) ^ Permutation(start)) + start;
  }

  // Turns each cell's low bytes, a Staged, into a T.
  template <class Staged, class T>
  __device__ __forceinline__ void StoreElements(const Operand& operand, int64_t offset, int begin,
                                                int end) const {
    ForRows<T, 8>(operand, offset, begin, end, [&](int first, const auto& place_of) {
      Staged elements[8];
      UPSWEEP_UNROLL
      for (int row = 0; row < 8; ++row)
        elements[row] = Shared<Staged>(From(first).AddressInRow(row)).Get();
      UPSWEEP_UNROLL
      for (int row = 0; row < 8; ++row) {
        const auto [address, wanted] = place_of(row);
        if (wanted) Cursor(address).Set(static_cast<T>(elements[row]));
      }
    });
  }

 private:
  // Elements of 1 or 2 bytes, as the aligned 4-byte words of global memory that hold them. Word v
  // has the elements from kEach * v - skipped.
  template <class T>
  struct Straddled {
    static constexpr int kEach = 4 / sizeof(T);

    __device__ __forceinline__ Straddled(const Operand& operand, int64_t offset, int begin,
                                         int end) {
      const size_t start = Cursor(operand, sizeof(T), offset).address();
      const bool forward = operand.step > 0;
      skipped_bytes = static_cast<int>((forward ? start : 0 - (start + sizeof(T))) % 4);
      flip = forward ? 0 : (4 - sizeof(T)) * 0x1111;
      const size_t word = start / 4 * 4;
      own = forward ? Cursor(word + 4 * Lane(), 4 * kWarpSize)
                    : Cursor(word - 4 * Lane(), -4 * kWarpSize);
      first = CeilDiv<uint32_t>(begin + skipped(), kEach);
      last = static_cast<uint32_t>(end + skipped()) / kEach;
    }

    __device__ __forceinline__ int skipped() const { return skipped_bytes / sizeof(T); }

    // The lane's word in each row of 32.
    Cursor own;
    int skipped_bytes;
    // Turns a selector of bytes for memory that is read backwards.
    uint32_t flip;
    // Words [first, last) lie wholly within the elements.
    int first;
    int last;
  };

  __device__ __forceinline__ uint32_t Permutation(uint32_t byte) const {
    return (byte >> (cell_size_ == 8 ? 4 : 3)) & (Min(cell_size_, 4) * 32 - 16);
  }

  __device__ __forceinline__ uint32_t AddressOf(uint32_t byte) const {
    return memory_ + (byte ^ Permutation(byte));
  }

  template <class T>
  __device__ __forceinline__ Shared<T> AtByte(uint32_t byte) const {
    return Shared<T>(AddressOf(byte));
  }

  // The addresses of a stretch's cells, and then the last one's again.
  template <int kSize>
  __device__ __forceinline__ void Locate(const Stretch& stretch, uint32_t (&cells)[kSize]) const {
    const uint32_t first = stretch.at * cell_size_;
    if (stretch.aligned && stretch.count == kSize) {
      UPSWEEP_UNROLL
      for (int i = 0; i < kSize; ++i) cells[i] = AddressOf(first) ^ (i * cell_size_);
      return;
    }
    const uint32_t last = first + (stretch.count - 1) * cell_size_;
    UPSWEEP_UNROLL
    for (int i = 0; i < kSize; ++i) cells[i] = AddressOf(Min(first + i * cell_size_, last));
  }

  // For elements that fill their cells.
  template <bool kReads, class T, int kSize>
  __device__ __forceinline__ void MoveVectors(int at, T (&batch)[kSize]) const {
    using Vector = std::conditional_t<(kSize * sizeof(T) < 16), Bits<kSize * sizeof(T)>, uint4>;
    constexpr int kInVector = Min<int>(kSize, 16 / sizeof(T));
    const uint32_t byte = at * sizeof(T);
    const uint32_t start = Plane(memory_, sizeof(T)).AddressOf(byte);
    UPSWEEP_UNROLL
    for (int i = 0; i < kSize; i += kInVector) {
      const auto cells = Shared<Vector>(start ^ (i * sizeof(T)));
      Vector vector;
      if constexpr (kReads) {
        vector = cells.Get();
        // Taken apart by shifts, which the compiler can merge with a conversion's.
        constexpr int kInWord = Max<int>(4 / sizeof(T), 1);
        Bits<kInWord * sizeof(T)> words[kInVector / kInWord];
        memcpy(words, &vector, sizeof(vector));
        UPSWEEP_UNROLL
        for (int k = 0; k < kInVector; ++k)
          batch[i + k] = static_cast<T>(words[k / kInWord] >> (k % kInWord * 8 * sizeof(T)));
      } else {
        memcpy(&vector, &batch[i], sizeof(vector));
        cells.Set(vector);
      }
    }
  }

  __device__ __forceinline__ bool MovesChunks(const Operand& operand, int size, const Cursor& first,
                                              int begin, int end) const {
    const auto edge = static_cast<uint32_t>(first.address()) + (operand.step < 0 ? size : 0);
    return size == cell_size_ && (operand.step == 1 || operand.step == -1) && begin == 0 &&
           (edge | end * size) % 16 == 0;
  }

  __device__ __forceinline__ uint4 Turned(uint4 chunk) const {
    if (cell_size_ == 8) return {chunk.z, chunk.w, chunk.x, chunk.y};
    const auto turned = [&](uint32_t word) {
      return cell_size_ == 4 ? word : __byte_perm(word, 0, cell_size_ == 2 ? 0x1032 : 0x0123);
    };
    return {turned(chunk.w), turned(chunk.z), turned(chunk.y), turned(chunk.x)};
  }

  template <class Move>
  __device__ __forceinline__ void ForChunks(const Operand& operand, const Cursor& first, int end,
                                            const Move& move) const {
    constexpr int kRowBytes = 16 * kWarpSize;
    const int step = operand.step < 0 ? -16 : 16;
    Cursor own(first.address() + (Lane() * step + (step < 0 ? cell_size_ - 16 : 0)),
               step * kWarpSize);
    const uint32_t cell = AddressOf(16 * Lane());
    const int bytes = end * cell_size_ - 16 * Lane();
    // Rows come in pairs.
#pragma unroll 2
    for (int pair = 0; pair < cell_size_; ++pair) {
      UPSWEEP_UNROLL
      for (int at = 2 * pair * kRowBytes, i = 0; i < 2; ++i, at += kRowBytes, own.Advance()) {
        if (at < bytes) move(Shared<uint4>((cell ^ Permutation(at)) + at), own.address());
      }
    }
  }

  __device__ __forceinline__ bool MovesWords(const Operand& operand, int size, int begin,
                                             int end) const {
    return size == cell_size_ && (operand.step == 1 || operand.step == -1) && end - begin >= 16;
  }

  // The lane's element, if any, of [begin, middle_begin) and [middle_end, end): under 8 each.
  static __device__ __forceinline__ int AtEdge(int begin, int middle_begin, int middle_end,
                                               int end) {
    const int i = Lane() < 8 ? begin + Lane() : middle_end + Lane() - 8;
    return i < (Lane() < 8 ? middle_begin : end) ? i : -1;
  }

  template <class T>
  __device__ __forceinline__ void LoadWords(const Operand& operand, int64_t offset, int begin,
                                            int end) const {
    constexpr int kEach = Straddled<T>::kEach;
    constexpr int kRows = kLeafSize / kEach;
    Straddled<T> words(operand, offset, begin, end);
    uint32_t loaded[kRows + 1] = {};
    UPSWEEP_UNROLL
    for (int row = 0; row < kRows; ++row, words.own.Advance()) {
      const int word = row * kWarpSize + Lane();
      loaded[row] = words.own.template GetIf<uint32_t>(word >= words.first && word < words.last);
    }
    const int edge = AtEdge(begin, words.first * kEach, (words.last - 1) * kEach, end);
    const T element = Cursor(operand, sizeof(T), offset + edge * operand.step).GetIf<T>(edge >= 0);
    const uint32_t selector = (0x3210 + words.skipped_bytes * 0x1111) ^ words.flip;
    UPSWEEP_UNROLL
    for (int row = 0; row < kRows; ++row) {
      // One choice between the two elements would put the array in memory.
      uint32_t offered = loaded[row];
      if (Lane() == 0) offered = loaded[row + 1];
      const uint32_t next = __shfl_sync(kWholeWarp, offered, Lane() + 1);
      AtByte<uint32_t>(4 * (row * kWarpSize + Lane()))
          .Set(__byte_perm(loaded[row], next, selector));
    }
    __syncwarp();
    if (edge >= 0) At<T>(edge).Set(element);
  }

  template <class T>
  __device__ __forceinline__ void StoreWords(const Operand& operand, int64_t offset, int begin,
                                             int end) const {
    constexpr int kEach = Straddled<T>::kEach;
    Straddled<T> words(operand, offset, begin, end);
    const uint32_t selector = (0x3210 ^ words.flip) + (4 - words.skipped_bytes) * 0x1111;
#pragma unroll 8
    for (int row = 0; row < kLeafSize / kEach; ++row, words.own.Advance()) {
      const int word = row * kWarpSize + Lane();
      const uint32_t bits = __byte_perm(AtByte<uint32_t>(4 * Max(word - 1, 0)).Get(),
                                        AtByte<uint32_t>(4 * word).Get(), selector);
      if (word >= words.first && word < words.last) words.own.Set(bits);
    }
    const int edge = AtEdge(begin, words.first * kEach - words.skipped(),
                            words.last * kEach - words.skipped(), end);
    if (edge >= 0) Cursor(operand, sizeof(T), offset + edge * operand.step).Set(At<T>(edge).Get());
  }

  struct Place {
    size_t address;
    bool wanted;
  };

  // Calls move(first, place_of) for the kRows rows of 32 cells from each `first`, which is a
  // multiple of the permutation's period. It must call place_of(row) for each row in turn, which
  // gives the Place of the lane's element. Most of those take no instructions.
  template <class T, int kRows, class Move>
  __device__ __forceinline__ void ForRows(const Operand& operand, int64_t offset, int begin,
                                          int end, const Move& move) const {
    constexpr int kCells = kRows * kWarpSize;
    constexpr int kRowBytes = kWarpSize * sizeof(T);
    Cursor part(operand, sizeof(T), offset + Lane() * operand.step, kCells);
    UPSWEEP_NO_UNROLL
    for (int first = 0; first < end; first += kCells, part.Advance()) {
      const bool whole = first >= begin && first + kCells <= end;
      if (whole && operand.step == 1) {
        move(first, [&](int row) { return Place{part.address() + row * kRowBytes, true}; });
      } else if (whole && operand.step == -1) {
        move(first, [&](int row) { return Place{part.address() - row * kRowBytes, true}; });
      } else {
        Cursor own(part.address(), operand.step * kRowBytes);
        move(first, [&](int row) {
          if (row > 0) own.Advance();
          return Place{own.address(),
                       static_cast<uint32_t>(first + Lane() - begin + row * kWarpSize) <
                           static_cast<uint32_t>(end - begin)};
        });
      }
    }
  }

  template <class T>
  __device__ __forceinline__ void LoadElements(const Operand& operand, int64_t offset, int begin,
                                               int end) const {
    constexpr bool kDirect = sizeof(T) >= 4;
    constexpr int kRows = kDirect ? 8 : 16;
    ForRows<T, kRows>(operand, offset, begin, end, [&](int first, const auto& place_of) {
      const auto cell = [&](int row) { return Shared<T>(From(first).AddressInRow(row)); };
      // All are requested before any is used.
      [[maybe_unused]] uint32_t elements[kRows];
      UPSWEEP_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto [address, wanted] = place_of(row);
        if constexpr (kDirect) {
          if (wanted) cell(row).StartLoad(address);
        } else {
          elements[row] = Cursor(address).template GetIf<T>(wanted);
        }
      }
      if constexpr (!kDirect) {
        UPSWEEP_UNROLL
        for (int row = 0; row < kRows; ++row) cell(row).Set(elements[row]);
      }
    });
  }

  uint32_t memory_;
  int cell_size_;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_PLANE_CUH_
