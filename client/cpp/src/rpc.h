// One gRPC call on one connection.

#ifndef UPSWEEP_CLIENT_CPP_SRC_RPC_H_
#define UPSWEEP_CLIENT_CPP_SRC_RPC_H_

#include <functional>
#include <memory>
#include <stop_token>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/src/replica.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace upsweep::internal {

// What ends a call early.
struct Scope {
  absl::Time deadline = absl::InfiniteFuture();
  std::stop_token stop;
};

inline absl::Status Cancelled() { return absl::CancelledError("the call was cancelled"); }

struct Exchange {
  // As in the service's definition.
  const char* method;
  const google::protobuf::Message* request;
  google::protobuf::Message* reply;
};

// These give the route a connection if it has none. Their errors carry a Fault.
absl::Status CallUnary(Route& route, const Scope& scope, const Exchange& exchange);
// `done` runs on a queue's thread. The reply must live until then.
void StartUnary(Route& route, const Scope& scope, const Exchange& exchange,
                std::function<void(absl::Status)> done);

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_RPC_H_
