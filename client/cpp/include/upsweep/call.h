// How a call is made, and the handle of one that runs in the background.

#ifndef UPSWEEP_CALL_H_
#define UPSWEEP_CALL_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "upsweep/execution.h"

namespace upsweep {

// How far a call's streamed operands have come. A total is -1 until it is known.
struct Progress {
  int64_t sent_bytes = 0;
  int64_t bytes_to_send = 0;
  int64_t received_bytes = 0;
  int64_t bytes_to_receive = 0;
};

struct CallOptions {
  // A call that has not ended by then fails with DEADLINE_EXCEEDED.
  absl::Time deadline = absl::InfiniteFuture();
  // Whether to repeat a call that failed for a passing reason, where that is safe.
  bool retry = true;
  // How the input and the output travel if they are on this host. There is no falling back from a
  // transport that was asked for.
  Transport transport = Transport::kAuto;
  // For Transport::kStreamed: up to 64. The default grows with the size, up to 8.
  int connections = 0;
  // The most that one chunk of a streamed input holds. The default is 1 MiB; 4 MiB in a ring.
  int64_t chunk_bytes = 0;
  // Told of each chunk, by one thread at a time. The counts start again if the call is repeated.
  std::function<void(const Progress&)> progress;
};

namespace internal {

template <typename Result>
class CallState {
 public:
  virtual ~CallState() = default;
  virtual bool WaitFor(absl::Duration timeout) = 0;
  virtual void Cancel() = 0;
  virtual absl::StatusOr<Result> Get() = 0;
  virtual void Then(std::function<void(const absl::StatusOr<Result>&)> done) = 0;
};

}  // namespace internal

// A call in flight. It may outlive its Client, and its methods may be called from any thread.
// Unless it was given a callback, destroying it cancels the call, and returns once the call's
// operands are no longer in use.
template <typename Result>
class [[nodiscard]] Call {
 public:
  explicit Call(std::unique_ptr<internal::CallState<Result>> state) : state_(std::move(state)) {}

  // Waits for the call to end. Asking again gives the same result.
  absl::StatusOr<Result> Get() const { return state_->Get(); }

  // Whether the call ended within `timeout`. It goes on if not.
  bool WaitFor(absl::Duration timeout) const { return state_->WaitFor(timeout); }

  // Makes the call end soon, with CANCELLED unless its result came first.
  void Cancel() const { state_->Cancel(); }

  // Runs `done` when the call has ended, whether or not this object still exists: once, on one of
  // the library's threads. It may start calls, but must not wait for any. One for each call.
  void Then(std::function<void(const absl::StatusOr<Result>&)> done) const {
    state_->Then(std::move(done));
  }

 private:
  std::unique_ptr<internal::CallState<Result>> state_;
};

}  // namespace upsweep

#endif  // UPSWEEP_CALL_H_
