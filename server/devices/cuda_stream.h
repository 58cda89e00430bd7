#ifndef UPSWEEP_SERVER_DEVICES_CUDA_STREAM_H_
#define UPSWEEP_SERVER_DEVICES_CUDA_STREAM_H_

#include <array>
#include <cstddef>
#include <span>

#include "server/devices/cuda_handle.h"
#include "server/devices/device.h"

namespace upsweep::server {

// A CUDA stream with two pinned buffers: the host copies through one while the other is on the bus.
// Small pieces share a buffer, so that a small job costs one copy each way.
class CudaStream final : public DeviceStream {
 public:
  // The device must be current, and `memory` outlive the stream.
  absl::Status Open(int ordinal, kernels::MemoryResource* memory);

  absl::StatusOr<kernels::Environment> Enter() override;
  bool SharesHostMemory() const override { return false; }
  absl::Status Upload(std::span<const Piece> pieces, std::byte* block) override;
  absl::Status Download(std::span<const Piece> pieces, const std::byte* block) override;

 private:
  struct PinnedBuffer {
    CudaHandle<void*, cudaFreeHost> memory;
    // Recorded after the last copy that uses it.
    CudaHandle<cudaEvent_t, cudaEventDestroy> copied;
  };

  int ordinal_ = 0;
  kernels::MemoryResource* memory_ = nullptr;
  CudaHandle<cudaStream_t, cudaStreamDestroy> stream_;
  std::array<PinnedBuffer, 2> buffers_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_DEVICES_CUDA_STREAM_H_
