// Whether and when a failed call is tried again.

#ifndef UPSWEEP_CLIENT_CPP_SRC_RETRY_H_
#define UPSWEEP_CLIENT_CPP_SRC_RETRY_H_

#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/cpp/src/replica.h"
#include "client/cpp/src/rpc.h"
#include "client/cpp/src/service.h"
#include "upsweep/call.h"

namespace upsweep::internal {

// Follows the attempts of one call.
class Retry {
 public:
  Retry(Service& service, const CallOptions& options);

  // Tells the service what an attempt showed of its replica.
  void Note(Replica& replica, const absl::Status& status);

  // How long to wait before the next attempt, if there is to be one. `repeatable`: whether the
  // steps may run twice. `pinned`: whether only one replica will do.
  std::optional<absl::Duration> After(const absl::Status& status, bool repeatable, bool pinned);

 private:
  Service& service_;
  const absl::Time deadline_;
  const bool enabled_;
  int unreached_ = 0;
  int waits_ = 0;
  absl::Time first_failure_;
};

// Returns early if the call is cancelled.
void Sleep(absl::Duration duration, const Scope& scope);

// Makes attempts of a call that is always safe to repeat. Each sets the route that it takes.
absl::Status WithRetries(Service& service, const CallOptions& options, const Scope& scope,
                         const std::function<absl::Status(Route&)>& attempt);

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_RETRY_H_
