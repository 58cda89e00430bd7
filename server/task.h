// A job on its way through the server.

#ifndef UPSWEEP_SERVER_TASK_H_
#define UPSWEEP_SERVER_TASK_H_

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/admission.h"
#include "server/job.h"
#include "server/join.h"

namespace upsweep::server {

using Clock = std::chrono::steady_clock;

struct Outcome {
  absl::Status status;
  // Empty if the job never ran, and then the rest is unset.
  std::string device;
  int batch_size = 0;
  double queue_seconds = 0;
  double run_seconds = 0;
};

// The caller's side of a job.
struct Caller {
  // Called exactly once, on any thread. It may take the job's results.
  std::function<void(Job&, const Outcome&)> done;
  // If it says so when the job's turn comes, the job does not run.
  std::function<bool()> gave_up = [] { return false; };
};

struct Task {
  Job job;
  Caller caller;
  Admission::Ticket ticket;
  std::optional<JoinKey> key;
  Clock::time_point queued;

  // The share goes back first, so that a caller who has an answer is not refused because of it.
  void Finish(const Outcome& outcome) {
    ticket.Return();
    caller.done(job, outcome);
  }
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_TASK_H_
