// Runs a chain: chooses a replica, and makes attempts until one settles the call.

#ifndef UPSWEEP_CLIENT_CPP_SRC_JOB_H_
#define UPSWEEP_CLIENT_CPP_SRC_JOB_H_

#include <functional>
#include <memory>
#include <stop_token>

#include "absl/status/statusor.h"
#include "client/cpp/src/service.h"
#include "upsweep/call.h"
#include "upsweep/chain.h"

namespace upsweep::internal {

absl::StatusOr<ChainResult> RunJob(Service& service, const Chain& chain, const CallOptions& call);

// `done` runs once the job holds nothing any more, perhaps before this returns.
void StartJob(std::shared_ptr<Service> service, Chain chain, const CallOptions& call,
              std::stop_token stop, std::function<void(absl::StatusOr<ChainResult>)> done);

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_JOB_H_
