// The queue in front of one kind of device.

#ifndef UPSWEEP_SERVER_BATCHER_H_
#define UPSWEEP_SERVER_BATCHER_H_

#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "server/task.h"

namespace upsweep::server {

// Tasks of one key, or a single task.
using Batch = std::vector<Task>;

// A task joins a waiting batch of its key, or starts a new one at the back. Nothing waits for
// company: batches form only while every stream is busy.
class Batcher {
 public:
  static constexpr size_t kMaxTasks = 256;
  static constexpr int64_t kMaxBytes = int64_t{4} << 20;

  void Push(Task task);

  // Waits for the oldest batch. It is empty once the batcher is closed and drained.
  Batch Take();

  // Nothing may be pushed afterwards.
  void Close();

 private:
  struct Waiting {
    Batch tasks;
    int64_t bytes = 0;
  };

  std::mutex mutex_;
  std::condition_variable changed_;
  // All guarded by `mutex_`.
  std::list<Waiting> queue_;
  std::map<JoinKey, Waiting*> open_;  // the newest batch of each key
  bool closed_ = false;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_BATCHER_H_
