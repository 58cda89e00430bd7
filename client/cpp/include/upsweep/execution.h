// Where a request should run, and how it did.

#ifndef UPSWEEP_EXECUTION_H_
#define UPSWEEP_EXECUTION_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"

namespace upsweep {

// The result has the same bits on every device.
enum class Device : uint8_t {
  kAuto,
  kCpu,
  // Never falls back: without a GPU the call fails with FAILED_PRECONDITION.
  kGpu,
};

struct Execution {
  // "cpu", or "gpu" and CUDA's device number.
  std::string device;
  // How many requests shared the launch, this one included.
  int64_t batch_size = 0;
  absl::Duration queue_time;
  absl::Duration run_time;
};

}  // namespace upsweep

#endif  // UPSWEEP_EXECUTION_H_
