#ifndef UPSWEEP_SERVER_WORKER_H_
#define UPSWEEP_SERVER_WORKER_H_

#include <memory>
#include <thread>
#include <vector>

#include "server/batcher.h"
#include "server/devices/device.h"

namespace upsweep::server {

// Keeps one device busy. Each stream of its pool has a thread, which takes a batch only when the
// stream is idle and leases the stream to that batch alone. So workers that share a batcher share
// its work by their load.
class Worker {
 public:
  // It stops once the batcher is closed and drained, and its destructor waits for that.
  Worker(std::unique_ptr<Device> device, Batcher& batcher);

  const DeviceInfo& info() const { return device_->info(); }

 private:
  void Run(Batch& batch, DeviceStream& stream) const;

  std::unique_ptr<Device> device_;
  std::vector<std::jthread> threads_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_WORKER_H_
