#ifndef UPSWEEP_CLIENT_CLI_PRIVATE_SERVER_H_
#define UPSWEEP_CLIENT_CLI_PRIVATE_SERVER_H_

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "upsweep/execution.h"

namespace upsweep::cli {

// An upsweep-server for this process alone, on a Unix socket that only its user can reach.
//
// A keeper process stands between the two, and holds one end of a pipe from this process. When
// the pipe closes, as it does even on SIGKILL, the keeper stops the server and removes the socket.
class PrivateServer {
 public:
  // Returns once the server listens. It forks, so the process must not have started a thread.
  static absl::StatusOr<std::unique_ptr<PrivateServer>> Start(Device device);

  PrivateServer(const PrivateServer&) = delete;
  PrivateServer& operator=(const PrivateServer&) = delete;
  // Waits until the server has gone.
  ~PrivateServer();

  const std::string& address() const { return address_; }

 private:
  PrivateServer() = default;

  std::string address_;
  pid_t keeper_ = -1;
  int lifeline_ = -1;
  // Stays open, so that the server can print more than was read.
  int server_stdout_ = -1;
};

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_PRIVATE_SERVER_H_
