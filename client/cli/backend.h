#ifndef UPSWEEP_CLIENT_CLI_BACKEND_H_
#define UPSWEEP_CLIENT_CLI_BACKEND_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/private_server.h"
#include "upsweep/client.h"

namespace upsweep::cli {

struct BackendOptions {
  // Empty asks for a private server.
  std::string address;
  Device device = Device::kAuto;
  // For all of the command's calls together.
  absl::Duration timeout = absl::InfiniteDuration();
};

// The server that a command uses.
struct Backend {
  static absl::StatusOr<Backend> Open(const BackendOptions& options);

  // Declared first, so that it stops after the client has hung up.
  std::unique_ptr<PrivateServer> private_server;
  Client client;
  CallOptions call;
};

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_BACKEND_H_
