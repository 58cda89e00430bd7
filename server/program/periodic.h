#ifndef UPSWEEP_SERVER_PROGRAM_PERIODIC_H_
#define UPSWEEP_SERVER_PROGRAM_PERIODIC_H_

#include <chrono>
#include <functional>
#include <thread>
#include <utility>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace upsweep::server {

// Runs a chore after every interval, on a thread of its own, until it is destroyed.
class Periodic {
 public:
  Periodic(std::chrono::milliseconds interval, std::function<void()> chore)
      : thread_([this, interval, chore = std::move(chore)] {
          while (!stop_.WaitForNotificationWithTimeout(absl::FromChrono(interval))) chore();
        }) {}

  ~Periodic() {
    stop_.Notify();
    thread_.join();
  }

 private:
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_PROGRAM_PERIODIC_H_
