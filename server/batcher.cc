#include "server/batcher.h"

#include <algorithm>
#include <utility>

namespace upsweep::server {

void Batcher::Push(std::unique_ptr<Task> task) {
  task->queued = Clock::now();
  const Job& job = task->job;
  const std::scoped_lock lock(mutex_);
  Waiting* unshared = nullptr;
  Waiting*& batch = task->key ? open_[*task->key] : unshared;
  if (batch == nullptr || batch->tasks.size() == max_tasks_ ||
      batch->bytes + job.bytes > kMaxBytes) {
    auto line = std::ranges::find(lines_, job.identity, &Line::identity);
    if (line == lines_.end()) line = lines_.insert(line, {job.identity});
    batch = &line->batches.emplace_back();
    // One lane that wakes may be of another device.
    job.bound_to != nullptr ? changed_.notify_all() : changed_.notify_one();
  }
  ++size_;
  batch->bytes += job.bytes;
  batch->tasks.push_back(std::move(task));
}

Batch Batcher::TryTake(const Device* device) {
  for (auto line = lines_.begin(); line != lines_.end(); ++line) {
    const auto waiting = std::ranges::find_if(line->batches, [&](const Waiting& batch) {
      const Device* bound_to = batch.tasks.front()->job.bound_to;
      return bound_to == nullptr || bound_to == device;
    });
    if (waiting == line->batches.end()) continue;
    Batch batch = std::move(waiting->tasks);
    if (batch.front()->key) {
      const auto open = open_.find(*batch.front()->key);
      if (open != open_.end() && open->second == &*waiting) open_.erase(open);
    }
    line->batches.erase(waiting);
    if (line->batches.empty()) {
      lines_.erase(line);
    } else {
      lines_.splice(lines_.end(), lines_, line);
    }
    size_ -= std::ssize(batch);
    return batch;
  }
  return {};
}

Batch Batcher::Take(const Device* device) {
  std::unique_lock lock(mutex_);
  Batch batch;
  changed_.wait(lock, [&] {
    batch = TryTake(device);
    return !batch.empty() || closed_;
  });
  return batch;
}

void Batcher::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

int64_t Batcher::size() const {
  const std::scoped_lock lock(mutex_);
  return size_;
}

}  // namespace upsweep::server
