#ifndef UPSWEEP_SERVER_TELEMETRY_HTTP_ENDPOINT_H_
#define UPSWEEP_SERVER_TELEMETRY_HTTP_ENDPOINT_H_

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/telemetry/exposition.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace upsweep::server {

// Serves /livez, /readyz and /metrics in plaintext, as Kubernetes' gRPC probes speak no TLS.
class HttpEndpoint {
 public:
  explicit HttpEndpoint(std::function<bool()> ready);
  ~HttpEndpoint();

  // Returns the port that was bound.
  absl::StatusOr<int> Listen(const std::string& host, int port);

  // What /metrics has besides the process's own; may be null. Waits for a scrape in progress.
  void SetMetrics(std::function<void(Exposition&)> collect);

 private:
  std::string Scrape();

  std::function<bool()> ready_;
  std::mutex mutex_;
  std::function<void(Exposition&)> collect_;
  std::unique_ptr<httplib::Server> server_;
  std::thread thread_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_TELEMETRY_HTTP_ENDPOINT_H_
