#include "server/engine.h"

#include <utility>

namespace upsweep::server {

Engine::Engine(std::vector<std::unique_ptr<Device>> devices, int64_t max_pending_bytes)
    : admission_(max_pending_bytes) {
  for (std::unique_ptr<Device>& device : devices) {
    const bool is_gpu = device->info().is_gpu;
    has_gpu_ = has_gpu_ || is_gpu;
    workers_.emplace_back(std::move(device), is_gpu ? gpu_queue_ : cpu_queue_);
  }
}

Engine::~Engine() {
  cpu_queue_.Close();
  gpu_queue_.Close();
}

void Engine::Submit(Job job, Caller caller) {
  if (job.device == DeviceChoice::kGpu && !has_gpu_) {
    return caller.done(job, {absl::FailedPreconditionError("device: this server has no GPU")});
  }
  absl::StatusOr<Admission::Ticket> ticket = admission_.Admit(job.bytes);
  if (!ticket.ok()) return caller.done(job, {ticket.status()});
  const bool on_gpu = job.device == DeviceChoice::kAuto
                          ? has_gpu_ && job.elements() >= kGpuThreshold
                          : job.device == DeviceChoice::kGpu;
  std::optional<JoinKey> key = JoinKeyOf(job);
  (on_gpu ? gpu_queue_ : cpu_queue_)
      .Push({std::move(job), std::move(caller), *std::move(ticket), std::move(key), Clock::now()});
}

std::vector<DeviceInfo> Engine::devices() const {
  std::vector<DeviceInfo> infos;
  infos.reserve(workers_.size());
  for (const Worker& worker : workers_) infos.push_back(worker.info());
  return infos;
}

}  // namespace upsweep::server
