#include "server/worker.h"

#include <utility>

#include "server/executor.h"
#include "server/join.h"

namespace upsweep::server {
namespace {

double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

Worker::Worker(std::unique_ptr<Device> device, Batcher& batcher) : device_(std::move(device)) {
  for (int i = 0; i < info().streams; ++i) {
    threads_.emplace_back([this, &batcher, &stream = device_->stream(i)] {
      while (true) {
        Batch batch = batcher.Take();
        if (batch.empty()) return;
        Run(batch, stream);
      }
    });
  }
}

void Worker::Run(Batch& batch, DeviceStream& stream) const {
  std::vector<Task*> tasks;
  std::vector<Job*> jobs;
  for (Task& task : batch) {
    if (task.caller.gave_up()) {
      task.Finish({absl::CancelledError("the caller gave up while it was queued")});
    } else {
      tasks.push_back(&task);
      jobs.push_back(&task.job);
    }
  }
  const auto finish = [&](Task& task, absl::Status status, size_t batch_size,
                          Clock::time_point start, Clock::time_point end) {
    task.Finish({std::move(status), info().name, static_cast<int>(batch_size),
                 Seconds(start - task.queued), Seconds(end - start)});
  };

  if (tasks.size() > 1) {
    const Clock::time_point start = Clock::now();
    if (ExecuteJoined(jobs, stream).ok()) {
      const Clock::time_point end = Clock::now();
      for (Task* task : tasks) finish(*task, absl::OkStatus(), tasks.size(), start, end);
      return;
    }
  }
  // After a batch has failed, running its tasks alone gives each its own answer.
  for (Task* task : tasks) {
    const Clock::time_point start = Clock::now();
    absl::Status status = Execute(task->job, stream);
    finish(*task, std::move(status), 1, start, Clock::now());
  }
}

}  // namespace upsweep::server
