// Finds the server that a command uses, or starts one.

#ifndef UPSWEEP_CLIENT_CLI_BACKEND_H_
#define UPSWEEP_CLIENT_CLI_BACKEND_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/private_server.h"
#include "upsweep/client.h"

namespace upsweep::cli {

struct BackendOptions {
  // Empty asks for a private server, which needs no credentials.
  std::string address;
  ClientOptions client;
  Device device = Device::kAuto;
  // For all of the command's calls together.
  absl::Duration timeout = absl::InfiniteDuration();
};

struct Backend {
  // The process must not have started a thread. `input_bytes` spares a private server the start of
  // a GPU for work that is too small to repay it.
  static absl::StatusOr<Backend> Open(const BackendOptions& options,
                                      std::optional<int64_t> input_bytes = std::nullopt);

  // Declared first, so that it stops after the client has hung up.
  std::unique_ptr<PrivateServer> private_server;
  Client client;
  CallOptions call;
};

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_BACKEND_H_
