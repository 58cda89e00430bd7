#include "client/cli/load/timetable.h"

#include <utility>

namespace upsweep::cli::load {

Timetable::Timetable(int64_t threads) : threads_(threads) {
  for (std::jthread& thread : threads_) thread = std::jthread([this] { Serve(); });
}

Timetable::~Timetable() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void Timetable::At(Clock::time_point time, std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.emplace(time, std::move(task));
  changed_.notify_one();
}

void Timetable::Serve() {
  std::unique_lock lock(mutex_);
  while (!closed_) {
    if (tasks_.empty()) {
      changed_.wait(lock);
    } else if (const Clock::time_point due = tasks_.begin()->first; due > Clock::now()) {
      changed_.wait_until(lock, due);
    } else {
      auto task = tasks_.extract(tasks_.begin());
      lock.unlock();
      task.mapped()();
      task = {};
      lock.lock();
    }
  }
}

}  // namespace upsweep::cli::load
