// The server below its rpc layer: admission, then a batcher, then a device's worker.

#ifndef UPSWEEP_SERVER_ENGINE_H_
#define UPSWEEP_SERVER_ENGINE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "server/admission.h"
#include "server/batcher.h"
#include "server/devices/device.h"
#include "server/task.h"
#include "server/worker.h"

namespace upsweep::server {

// From this many elements on, `device = auto` picks a GPU. docs/performance.md has the measurement.
inline constexpr int64_t kGpuThreshold = 1 << 15;

class Engine {
 public:
  // One of the devices must be the CPU.
  Engine(std::vector<std::unique_ptr<Device>> devices, int64_t max_pending_bytes);
  // Finishes every job that was submitted.
  ~Engine();

  // Does not wait.
  void Submit(Job job, Caller caller);

  std::vector<DeviceInfo> devices() const;
  int64_t pending_bytes() const { return admission_.pending_bytes(); }

 private:
  Admission admission_;
  Batcher cpu_queue_;
  Batcher gpu_queue_;
  bool has_gpu_ = false;
  std::list<Worker> workers_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_ENGINE_H_
