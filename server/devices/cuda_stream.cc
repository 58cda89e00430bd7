#include "server/devices/cuda_stream.h"

#include <algorithm>
#include <cstring>

#include "upsweep/kernels/portable.h"

namespace upsweep::server {
namespace {

constexpr size_t kBufferBytes = size_t{2} << 20;

// The part of a block that passes through a buffer at one time.
struct Chunk {
  size_t offset;
  size_t bytes;
};

size_t CountChunks(std::span<const Piece> pieces) {
  if (pieces.empty()) return 0;
  return kernels::CeilDiv(pieces.back().offset + pieces.back().bytes - pieces.front().offset,
                          kBufferBytes);
}

Chunk ChunkOf(std::span<const Piece> pieces, size_t index) {
  const size_t offset = pieces.front().offset + index * kBufferBytes;
  return {offset, std::min(kBufferBytes, pieces.back().offset + pieces.back().bytes - offset)};
}

// Calls copy(host, buffer, bytes) for what each piece has in the chunk.
template <class Copy>
void ForOverlaps(std::span<const Piece> pieces, Chunk chunk, void* buffer, const Copy& copy) {
  for (const Piece& piece : pieces) {
    const size_t begin = std::max(piece.offset, chunk.offset);
    const size_t end = std::min(piece.offset + piece.bytes, chunk.offset + chunk.bytes);
    if (begin >= end) continue;
    copy(piece.host + (begin - piece.offset),
         static_cast<std::byte*>(buffer) + (begin - chunk.offset), end - begin);
  }
}

}  // namespace

absl::Status CudaStream::Open(int ordinal, kernels::MemoryResource* memory) {
  ordinal_ = ordinal;
  memory_ = memory;
  UPSWEEP_RETURN_IF_CUDA_ERROR(cudaStreamCreateWithFlags(stream_.out(), cudaStreamNonBlocking));
  for (PinnedBuffer& buffer : buffers_) {
    UPSWEEP_RETURN_IF_CUDA_ERROR(
        cudaHostAlloc(buffer.memory.out(), kBufferBytes, cudaHostAllocDefault));
    UPSWEEP_RETURN_IF_CUDA_ERROR(
        cudaEventCreateWithFlags(buffer.copied.out(), cudaEventDisableTiming));
  }
  return absl::OkStatus();
}

absl::StatusOr<kernels::Environment> CudaStream::Enter() {
  UPSWEEP_RETURN_IF_CUDA_ERROR(cudaSetDevice(ordinal_));
  return kernels::Environment::Cuda(stream_.get(), memory_);
}

absl::Status CudaStream::Upload(std::span<const Piece> pieces, std::byte* block) {
  for (size_t i = 0; i < CountChunks(pieces); ++i) {
    const Chunk chunk = ChunkOf(pieces, i);
    const PinnedBuffer& buffer = buffers_[i % buffers_.size()];
    UPSWEEP_RETURN_IF_CUDA_ERROR(cudaEventSynchronize(buffer.copied.get()));
    ForOverlaps(pieces, chunk, buffer.memory.get(),
                [](const void* host, void* pinned, size_t n) { std::memcpy(pinned, host, n); });
    UPSWEEP_RETURN_IF_CUDA_ERROR(cudaMemcpyAsync(block + chunk.offset, buffer.memory.get(),
                                                 chunk.bytes, cudaMemcpyHostToDevice,
                                                 stream_.get()));
    UPSWEEP_RETURN_IF_CUDA_ERROR(cudaEventRecord(buffer.copied.get(), stream_.get()));
  }
  return absl::OkStatus();
}

absl::Status CudaStream::Download(std::span<const Piece> pieces, const std::byte* block) {
  const size_t chunks = CountChunks(pieces);
  // Chunk i is requested before chunk i - 1 is awaited.
  for (size_t i = 0; i <= chunks; ++i) {
    if (i < chunks) {
      const Chunk chunk = ChunkOf(pieces, i);
      const PinnedBuffer& buffer = buffers_[i % buffers_.size()];
      UPSWEEP_RETURN_IF_CUDA_ERROR(cudaMemcpyAsync(buffer.memory.get(), block + chunk.offset,
                                                   chunk.bytes, cudaMemcpyDeviceToHost,
                                                   stream_.get()));
      UPSWEEP_RETURN_IF_CUDA_ERROR(cudaEventRecord(buffer.copied.get(), stream_.get()));
    }
    if (i > 0) {
      const PinnedBuffer& buffer = buffers_[(i - 1) % buffers_.size()];
      UPSWEEP_RETURN_IF_CUDA_ERROR(cudaEventSynchronize(buffer.copied.get()));
      ForOverlaps(pieces, ChunkOf(pieces, i - 1), buffer.memory.get(),
                  [](void* host, const void* pinned, size_t n) { std::memcpy(host, pinned, n); });
    }
  }
  return absl::OkStatus();
}

}  // namespace upsweep::server
