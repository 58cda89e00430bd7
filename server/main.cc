// upsweep-server.

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <csignal>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "server/address.h"
#include "server/devices/open_devices.h"
#include "server/engine.h"
#include "server/flags.h"
#include "server/metrics.h"
#include "server/rpc/rpc_server.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

using Addresses = std::vector<std::unique_ptr<ClaimedAddress>>;

absl::StatusOr<Addresses> ClaimAddresses(const Flags& flags) {
  Addresses addresses;
  for (const std::string& text : flags.listen) {
    UPSWEEP_ASSIGN_OR_RETURN(addresses.emplace_back(), ClaimedAddress::Claim(text));
    if (!addresses.back()->is_local() && !flags.insecure) {
      return kernels::Invalid("--listen ", text, " would let other hosts in, with no encryption ",
                              "or authentication; pass --insecure if that is meant");
    }
  }
  return addresses;
}

// Returns the address that they are served on.
absl::StatusOr<std::string> ExposeMetrics(const std::string& text, Metrics& metrics) {
  if (text.starts_with("unix:")) return kernels::Invalid("--metrics-listen takes HOST:PORT or off");
  UPSWEEP_ASSIGN_OR_RETURN(const auto address, ClaimedAddress::Claim(text));
  UPSWEEP_ASSIGN_OR_RETURN(const int port, metrics.Expose(address->to_bind()));
  return address->ToString(port);
}

absl::Status Serve(const Flags& flags, const sigset_t& stop_signals) {
  UPSWEEP_ASSIGN_OR_RETURN(const Addresses addresses, ClaimAddresses(flags));
  Metrics metrics;
  std::string metrics_address;
  if (flags.metrics_listen != "off") {
    UPSWEEP_ASSIGN_OR_RETURN(metrics_address, ExposeMetrics(flags.metrics_listen, metrics));
  }
  UPSWEEP_ASSIGN_OR_RETURN(
      auto devices, OpenDevices(flags.devices, std::thread::hardware_concurrency(), flags.limits));
  Engine engine(std::move(devices), flags.limits);

  RpcOptions options;
  for (const auto& address : addresses) options.listeners.push_back({address->to_bind()});
  UPSWEEP_ASSIGN_OR_RETURN(const auto server, RpcServer::Start(options, engine, metrics));
  for (size_t i = 0; i < addresses.size(); ++i) {
    std::cout << "listening on " << addresses[i]->ToString(server->ports()[i]) << '\n';
  }
  if (!metrics_address.empty()) std::cout << "metrics on " << metrics_address << '\n';
  std::cout.flush();

  int signal = 0;
  sigwait(&stop_signals, &signal);
  spdlog::info("stopping on {}", signal == SIGINT ? "SIGINT" : "SIGTERM");
  return absl::OkStatus();
}

}  // namespace
}  // namespace upsweep::server

int main(int argc, char** argv) {
  upsweep::server::Flags flags;
  if (const std::optional<int> exit_code = ParseFlags(argc, argv, flags)) return *exit_code;
  spdlog::set_default_logger(spdlog::stderr_logger_mt("upsweep"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %l %v");
  spdlog::set_level(spdlog::level::from_str(flags.log_level));

  // A socket's mode follows the umask.
  umask(0077);
  std::signal(SIGPIPE, SIG_IGN);
  // Blocked before any thread starts, so that only sigwait gets them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  const absl::Status status = upsweep::server::Serve(flags, stop_signals);
  if (!status.ok()) spdlog::error("{}", std::string(status.message()));
  return status.ok() ? 0 : 1;
}
