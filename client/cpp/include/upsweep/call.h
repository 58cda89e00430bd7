// The deadline of a call, and the handle of one that runs in the background.

#ifndef UPSWEEP_CALL_H_
#define UPSWEEP_CALL_H_

#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace upsweep {

struct CallOptions {
  // A call that has not ended by then fails with DEADLINE_EXCEEDED.
  absl::Time deadline = absl::InfiniteFuture();
};

namespace internal {

// What a transport provides. Its destructor cancels the call and waits for it.
template <typename Result>
class CallState {
 public:
  virtual ~CallState() = default;
  virtual bool WaitFor(absl::Duration timeout) = 0;
  virtual void Cancel() = 0;
  virtual absl::StatusOr<Result> Get() = 0;
};

}  // namespace internal

// A call in flight. It may outlive its Client, and its methods may be called from any thread.
// Destroying it cancels the call, and returns once the call's inputs are no longer in use.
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

 private:
  std::unique_ptr<internal::CallState<Result>> state_;
};

}  // namespace upsweep

#endif  // UPSWEEP_CALL_H_
