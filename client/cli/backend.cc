#include "client/cli/backend.h"

#include <utility>

#include "absl/time/clock.h"
#include "client/status_macros.h"

namespace upsweep::cli {

absl::StatusOr<Backend> Backend::Open(const BackendOptions& options) {
  std::unique_ptr<PrivateServer> server;
  if (options.address.empty()) {
    ASSIGN_OR_RETURN(server, PrivateServer::Start(options.device));
  }
  ASSIGN_OR_RETURN(Client client, Client::Connect(server ? server->address() : options.address));
  return Backend{std::move(server), std::move(client), {.deadline = absl::Now() + options.timeout}};
}

}  // namespace upsweep::cli
