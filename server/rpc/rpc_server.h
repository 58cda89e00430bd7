// Serves upsweep.v1.Upsweep, gRPC's health check and reflection.

#ifndef UPSWEEP_SERVER_RPC_RPC_SERVER_H_
#define UPSWEEP_SERVER_RPC_RPC_SERVER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine.h"
#include "server/metrics.h"
#include "server/request_limits.h"

namespace upsweep::server {

class RpcServer {
 public:
  // The engine and the metrics must outlive it.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const std::vector<std::string>& addresses,
                                                          const Limits& limits, Engine& engine,
                                                          Metrics& metrics);

  // Refuses new calls, and waits for those in flight.
  virtual ~RpcServer() = default;

  // The port that was bound, for each address.
  virtual const std::vector<int>& ports() const = 0;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_RPC_RPC_SERVER_H_
