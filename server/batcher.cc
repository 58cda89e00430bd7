#include "server/batcher.h"

#include <utility>

namespace upsweep::server {

void Batcher::Push(Task task) {
  const std::scoped_lock lock(mutex_);
  Waiting* unshared = nullptr;
  Waiting*& batch = task.key ? open_[*task.key] : unshared;
  if (batch == nullptr || batch->tasks.size() == kMaxTasks ||
      batch->bytes + task.job.bytes > kMaxBytes) {
    batch = &queue_.emplace_back();
    changed_.notify_one();
  }
  batch->bytes += task.job.bytes;
  batch->tasks.push_back(std::move(task));
}

Batch Batcher::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return closed_ || !queue_.empty(); });
  if (queue_.empty()) return {};
  Batch batch = std::move(queue_.front().tasks);
  if (batch.front().key) {
    const auto open = open_.find(*batch.front().key);
    if (open->second == &queue_.front()) open_.erase(open);
  }
  queue_.pop_front();
  return batch;
}

void Batcher::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

}  // namespace upsweep::server
