// When the process is ready, and how it ends.

#ifndef UPSWEEP_SERVER_PROGRAM_LIFECYCLE_H_
#define UPSWEEP_SERVER_PROGRAM_LIFECYCLE_H_

#include <pthread.h>

#include <atomic>
#include <chrono>

#include "absl/status/status.h"
#include "absl/synchronization/notification.h"

namespace upsweep::server {

enum ExitCode : int { kExitStopped = 0, kExitCannotStart = 1, kExitBadFlags = 2, kExitFailed = 3 };

// A stop begins with SIGINT, SIGTERM or Fail(). If the process still lives `stop_time` later, it is
// ended with kExitFailed: threads may be stuck in a driver for ever.
class Lifecycle {
 public:
  // Call it before any thread starts, so that none of them takes the signals. It is never
  // destroyed, since it must outlast every destructor.
  static Lifecycle& Start(std::chrono::milliseconds stop_time);

  void SetServing() { serving_ = true; }
  bool ready() const { return serving_ && !failed_ && !stopping_.HasBeenNotified(); }

  // On any thread.
  void Fail(const absl::Status& cause);
  bool failed() const { return failed_; }

  void AwaitStop() const { stopping_.WaitForNotification(); }

 private:
  Lifecycle() = default;
  [[noreturn]] void Supervise(std::chrono::milliseconds stop_time);

  std::atomic<bool> serving_ = false;
  std::atomic<bool> failed_ = false;
  absl::Notification stopping_;
  pthread_t supervisor_{};
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_PROGRAM_LIFECYCLE_H_
