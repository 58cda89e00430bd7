// Asks a replica about itself.

#ifndef UPSWEEP_CLIENT_CPP_SRC_INFO_H_
#define UPSWEEP_CLIENT_CPP_SRC_INFO_H_

#include <memory>

#include "absl/status/statusor.h"
#include "client/cpp/src/replica.h"
#include "client/cpp/src/rpc.h"
#include "upsweep/info.h"

namespace upsweep::internal {

absl::StatusOr<ServerInfo> AskInfo(Route& route, const Scope& scope);

// Asks only if the replica's facts are not known.
absl::StatusOr<std::shared_ptr<const Facts>> LearnFacts(Route route, const Scope& scope);

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_INFO_H_
