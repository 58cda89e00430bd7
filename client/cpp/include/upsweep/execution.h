// Where a request should run and how its operands travel, and how it went.

#ifndef UPSWEEP_EXECUTION_H_
#define UPSWEEP_EXECUTION_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace upsweep {

// The result has the same bits on every device.
enum class Device : uint8_t {
  kAuto,
  kCpu,
  // Never falls back: without a GPU the call fails with FAILED_PRECONDITION.
  kGpu,
};

// How elements on this host reach the server. The result has the same bits on every transport.
enum class Transport : uint8_t {
  kAuto,
  // In the call's messages.
  kInline,
  // Not at all: they lie in a SharedArray.
  kShared,
  // In chunks, through a ring in shared memory.
  kRing,
  // In chunks, over one or more connections.
  kStreamed,
};

// "auto", "inline", "shared", "ring" and "streamed".
absl::string_view Name(Transport transport);
std::optional<Transport> ParseTransport(absl::string_view name);

struct Execution {
  // "cpu", or "gpu" and CUDA's device number.
  std::string device;
  // How many requests shared the launch, this one included.
  int64_t batch_size = 0;
  // Waiting for a stream of the device, and holding one.
  absl::Duration queue_time;
  absl::Duration run_time;
  // The pieces of a large job overlap, so these may add up to more than `run_time`.
  absl::Duration upload_time;
  absl::Duration kernel_time;
  absl::Duration download_time;
  // Names the call in the server's log.
  uint64_t request_id = 0;

  // Of those that the operands used, the last in the enum. Resident ones count as inline.
  Transport transport = Transport::kInline;
  int connections = 1;
  // 1 unless the call was repeated.
  int attempts = 1;
  // The address of the replica that answered.
  std::string replica;
};

}  // namespace upsweep

#endif  // UPSWEEP_EXECUTION_H_
