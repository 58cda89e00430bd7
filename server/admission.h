// Bounds the memory of all the jobs that wait or run.

#ifndef UPSWEEP_SERVER_ADMISSION_H_
#define UPSWEEP_SERVER_ADMISSION_H_

#include <atomic>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"

namespace upsweep::server {

class Admission {
 public:
  // Holds a job's share until it is returned or destroyed.
  class Ticket {
   public:
    Ticket(Ticket&& other) noexcept
        : pending_(other.pending_), bytes_(std::exchange(other.bytes_, 0)) {}
    ~Ticket() { Return(); }

    void Return() { *pending_ -= std::exchange(bytes_, 0); }

   private:
    friend Admission;
    Ticket(std::atomic<int64_t>* pending, int64_t bytes) : pending_(pending), bytes_(bytes) {}

    std::atomic<int64_t>* pending_;
    int64_t bytes_;
  };

  explicit Admission(int64_t max_pending_bytes) : limit_(max_pending_bytes) {}

  // Never waits: past the limit, the answer is RESOURCE_EXHAUSTED.
  absl::StatusOr<Ticket> Admit(int64_t bytes);

  int64_t pending_bytes() const { return pending_; }

 private:
  int64_t limit_;
  std::atomic<int64_t> pending_ = 0;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_ADMISSION_H_
