// Something that runs jobs: a GPU, or the CPU.

#ifndef UPSWEEP_SERVER_DEVICES_DEVICE_H_
#define UPSWEEP_SERVER_DEVICES_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "upsweep/kernels/environment.h"

namespace upsweep::server {

// Host bytes, and their place in a block of device memory.
struct Piece {
  std::byte* host;
  size_t offset;
  size_t bytes;
};

// An ordered queue of work on a device. One thread at a time uses it.
class DeviceStream {
 public:
  virtual ~DeviceStream() = default;

  // Makes the calling thread ready to launch on this stream.
  virtual absl::StatusOr<kernels::Environment> Enter() = 0;

  // If so, kernels use host memory where it lies, and nothing is uploaded or downloaded.
  virtual bool SharesHostMemory() const = 0;

  // Pieces are in order of offset and do not overlap. Upload returns once it has read them, and
  // Download once it has written them.
  virtual absl::Status Upload(std::span<const Piece> pieces, std::byte* block) = 0;
  virtual absl::Status Download(std::span<const Piece> pieces, const std::byte* block) = 0;
};

struct DeviceInfo {
  std::string name;
  std::string description;
  bool is_gpu;
  int64_t memory_bytes;
  int streams;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  // The device's pool of info().streams streams, made when it was opened.
  virtual DeviceStream& stream(int index) = 0;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_DEVICES_DEVICE_H_
