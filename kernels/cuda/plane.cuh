// Elements staged in shared memory, between coalesced global accesses and a thread for each leaf.

#ifndef UPSWEEP_KERNELS_CUDA_PLANE_CUH_
#define UPSWEEP_KERNELS_CUDA_PLANE_CUH_

#include <cuda_pipeline_primitives.h>

#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/cuda/slot.cuh"
#include "upsweep/kernels/cuda/warp.cuh"
#include "upsweep/kernels/layout.h"
#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/order.h"

namespace upsweep::kernels::cuda {

template <class T, int kCount>
struct alignas(Min<size_t>(16, sizeof(T) * kCount)) Vector {
  T at[kCount];
};

// Its 16-byte chunks are permuted within each 128 bytes, so that neither consecutive elements nor
// the same chunk of consecutive leaves meet in a bank.
template <class Slot>
class Plane {
 public:
  static constexpr int kChunkSize = 16 / sizeof(Slot);
  using Chunk = Vector<Slot, kChunkSize>;

  __device__ __forceinline__ explicit Plane(std::byte* memory) : memory_(memory) {}

  __device__ __forceinline__ Slot& operator[](int index) const {
    return *reinterpret_cast<Slot*>(memory_ + OffsetOf(index));
  }

  // `leaf` is a multiple of kLeafSize, and `within` a multiple of kChunkSize below that.
  __device__ __forceinline__ Chunk& ChunkAt(int leaf, int within) const {
    return *reinterpret_cast<Chunk*>(memory_ + (OffsetOf(leaf) ^ (within * sizeof(Slot))));
  }

  // Element 32 row + share. In this form the rows of a batch
  // share a few address registers.
  __device__ __forceinline__ Slot& InRow(int row, int share) const {
    constexpr uint32_t kRowBytes = kWarpSize * sizeof(Slot);
    const uint32_t start = OffsetOf(row * kWarpSize);
    const auto within = static_cast<uint32_t>(share * sizeof(Slot)) ^ (start % kRowBytes);
    return *reinterpret_cast<Slot*>(memory_ + within + start / kRowBytes * kRowBytes);
  }

  // The part from `index` on, a multiple of kGroupSize.
  __device__ __forceinline__ Plane From(int index) const {
    return Plane(memory_ + index * sizeof(Slot));
  }

  // These move those of the first kGroupSize elements that are in [begin, end); element i belongs
  // at `offset + i * operand.step`. Some 32 threads call them, each with its own `share` below 32.
  // A load is complete after AwaitLoads.
  __device__ __forceinline__ void Load(const Operand& operand, int64_t offset, int begin, int end,
                                       int share) const {
    if (MovesChunks(operand, offset, begin, end)) {
      const Slot* from = static_cast<const Slot*>(operand.data) + offset;
      ForChunks(end, share, [&](int i) { __pipeline_memcpy_async(&(*this)[i], from + i, 16); });
      return;
    }
    VisitSlotType<Slot>(operand.dtype, [&]<class T>(T) {
      if constexpr (kLoads<Slot, T>) {
        LoadElements<T>(operand, offset, begin, end, share);
      }
    });
  }

  __device__ __forceinline__ void Store(const Operand& operand, int64_t offset, int begin, int end,
                                        int share) const {
    if (MovesChunks(operand, offset, begin, end)) {
      Slot* to = static_cast<Slot*>(operand.data) + offset;
      ForChunks(end, share, [&](int i) {
        *reinterpret_cast<uint4*>(to + i) = *reinterpret_cast<const uint4*>(&(*this)[i]);
      });
      return;
    }
    VisitSlotType<Slot>(operand.dtype, [&]<class T>(T) {
      if constexpr (kStores<Slot, T>) StoreElements<T>(operand, offset, begin, end, share);
    });
  }

  template <class T>
  __device__ __forceinline__ void StoreElements(const Operand& operand, int64_t offset, int begin,
                                                int end, int share) const {
    Cursor<T> to(operand, offset + share * operand.step, kWarpSize);
    ForBatches<kStoreBatch>(begin, end, share, [&](const Plane& part, const auto& wanted) {
      UPSWEEP_UNROLL
      for (int k = 0; k < kStoreBatch; ++k, to.Advance()) {
        if (wanted(k)) *to = FromSlot<T>(part.InRow(k, share));
      }
    });
  }

 private:
  // Multiples of the permutation's period, so that every batch has the same addresses.
  static constexpr int kStoreBatch = 8;
  static constexpr int kLoadBatch = 16;

  static __device__ __forceinline__ uint32_t OffsetOf(int index) {
    const uint32_t byte = index * sizeof(Slot);
    return byte ^ ((byte >> (sizeof(Slot) == 8 ? 4 : 3)) & (sizeof(Slot) == 2 ? 0x30 : 0x70));
  }

  // Calls move(part, wanted) for each batch. The thread's k-th element of it is part.InRow(k,
  // share), and is moved if wanted(k). A whole group of one type skips that test.
  template <int kBatch, class Move>
  __device__ __forceinline__ void ForBatches(int begin, int end, int share,
                                             const Move& move) const {
    constexpr int kSize = kBatch * kWarpSize;
    if (!kConverts<Slot> && end - begin == kGroupSize) {
      UPSWEEP_NO_UNROLL
      for (int batch = 0; batch < kGroupSize; batch += kSize) {
        move(Plane(memory_ + batch * sizeof(Slot)), [](int) { return true; });
      }
      return;
    }
    UPSWEEP_NO_UNROLL
    for (int batch = 0; batch < end; batch += kSize) {
      move(Plane(memory_ + batch * sizeof(Slot)), [=](int k) {
        return static_cast<uint32_t>(batch + share - begin + k * kWarpSize) <
               static_cast<uint32_t>(end - begin);
      });
    }
  }

  static __device__ __forceinline__ bool MovesChunks(const Operand& operand, int64_t offset,
                                                     int begin, int end) {
    const bool same_bits = !kConverts<Slot> || (kIsFloat<Slot> ? operand.dtype == DType::kF64
                                                               : operand.dtype == DType::kI64 ||
                                                                     operand.dtype == DType::kU64);
    return same_bits && operand.step == 1 && begin == 0 && end % kChunkSize == 0 &&
           reinterpret_cast<uintptr_t>(static_cast<const Slot*>(operand.data) + offset) % 16 == 0;
  }

  template <class Move>
  static __device__ __forceinline__ void ForChunks(int end, int share, const Move& move) {
    UPSWEEP_UNROLL
    for (int k = 0; k < kLeafSize / kChunkSize; ++k) {
      const int i = (k * kWarpSize + share) * kChunkSize;
      if (i < end) move(i);
    }
  }

  template <class T>
  __device__ __forceinline__ void LoadElements(const Operand& operand, int64_t offset, int begin,
                                               int end, int share) const {
    constexpr bool kDirect = std::is_same_v<Slot, T> && sizeof(T) >= 4;
    constexpr int kBatch = kDirect ? kStoreBatch : kLoadBatch;
    Cursor<T> from(operand, offset + share * operand.step, kWarpSize);
    ForBatches<kBatch>(begin, end, share, [&](const Plane& part, const auto& wanted) {
      // All of a batch is requested before any of it is used.
      [[maybe_unused]] T elements[kBatch] = {};
      UPSWEEP_UNROLL
      for (int k = 0; k < kBatch; ++k, from.Advance()) {
        if (!wanted(k)) continue;
        if constexpr (kDirect) {
          __pipeline_memcpy_async(&part.InRow(k, share), &*from, sizeof(T));
        } else {
          elements[k] = *from;
        }
      }
      if constexpr (!kDirect) {
        UPSWEEP_UNROLL
        for (int k = 0; k < kBatch; ++k) part.InRow(k, share) = ToSlot<Slot>(elements[k]);
      }
    });
  }

  std::byte* memory_;
};

// Waits for the calling thread's loads. Other threads see them after a barrier.
__device__ __forceinline__ void AwaitLoads() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_CUDA_PLANE_CUH_
