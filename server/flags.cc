#include "server/flags.h"

#include <CLI/CLI.hpp>

namespace upsweep::server {

std::optional<int> ParseFlags(int argc, const char* const* argv, Flags& flags) {
  // Protobuf's messages end at 2 GiB.
  const CLI::Range one_message(int64_t{1}, (int64_t{1} << 31) - 1);
  CLI::App app("Serves prefix scans and histograms over gRPC.", "upsweep-server");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", UPSWEEP_VERSION);
  app.add_option("--listen", flags.listen, "HOST:PORT or unix:PATH; repeatable. Port 0 picks one")
      ->allow_extra_args(false);
  app.add_option("--metrics-listen", flags.metrics_listen, "HOST:PORT for Prometheus, or off");
  app.add_option(
      "--devices", flags.devices,
      "auto, cpu, gpu, or GPU numbers such as 0,1. Only auto does without a missing GPU");
  app.add_flag("--insecure", flags.insecure,
               "Allow --listen on an address that other hosts can reach, with no encryption or "
               "authentication");
  app.add_option("--log-level", flags.log_level, "The least that is logged, to standard error")
      ->check(CLI::IsMember({"info", "warn", "error"}));
  app.add_option("--max-request-bytes", flags.limits.max_request_bytes, "For one request message")
      ->check(one_message);
  app.add_option("--max-result-bytes", flags.limits.max_result_bytes,
                 "For one request's results and scratch memory");
  app.add_option("--max-pending-bytes", flags.limits.max_pending_bytes,
                 "For all the requests that wait or run")
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 50));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return std::nullopt;
}

}  // namespace upsweep::server
