#include "server/telemetry/http_endpoint.h"

#include <httplib.h>
#include <prometheus/text_serializer.h>

#include "absl/strings/str_cat.h"
#include "server/telemetry/log.h"
#include "server/telemetry/process.h"

namespace upsweep::server {
namespace {

using httplib::Request;
using httplib::Response;

// A connection holds a thread, so it gets one request and little time.
constexpr int kThreads = 8;
constexpr time_t kPatienceSeconds = 2;

}  // namespace

HttpEndpoint::HttpEndpoint(std::function<bool()> ready)
    : ready_(std::move(ready)), server_(std::make_unique<httplib::Server>()) {
  server_->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server_->set_keep_alive_max_count(1);
  server_->set_keep_alive_timeout(kPatienceSeconds);
  server_->set_read_timeout(kPatienceSeconds);
  server_->set_write_timeout(kPatienceSeconds);
  server_->set_payload_max_length(1024);
  server_->set_tcp_nodelay(true);
  // The library's default lets a second server share the port.
  server_->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });

  server_->Get("/livez",
               [](const Request&, Response& reply) { reply.set_content("alive\n", "text/plain"); });
  server_->Get("/readyz", [this](const Request&, Response& reply) {
    const bool is_ready = ready_();
    reply.status = is_ready ? 200 : 503;
    reply.set_content(is_ready ? "ready\n" : "not ready\n", "text/plain");
  });
  server_->Get("/metrics", [this](const Request&, Response& reply) {
    reply.set_content(Scrape(), "text/plain; version=0.0.4; charset=utf-8");
  });
}

HttpEndpoint::~HttpEndpoint() {
  server_->stop();
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<int> HttpEndpoint::Listen(const std::string& host, int port) {
  int bound = -1;
  if (port == 0) {
    bound = server_->bind_to_any_port(host);
  } else if (server_->bind_to_port(host, port)) {
    bound = port;
  }
  if (bound < 0) return absl::UnavailableError(absl::StrCat("cannot listen on ", host, ":", port));
  thread_ = std::thread([this] { server_->listen_after_bind(); });
  // Until then, stop() would do nothing.
  while (!server_->is_running()) std::this_thread::yield();
  return bound;
}

void HttpEndpoint::SetMetrics(std::function<void(Exposition&)> collect) {
  const std::lock_guard lock(mutex_);
  collect_ = std::move(collect);
}

std::string HttpEndpoint::Scrape() {
  Exposition out;
  out.Gauge("upsweep_ready", "1 while /readyz answers 200.").Add(ready_());
  out.Gauge("upsweep_build_info", "Always 1.").Add(1, {{"version", UPSWEEP_VERSION}});
  out.Counter("upsweep_log_lines_dropped_total", "Lines lost as standard error was too slow.")
      .Add(DroppedLogLines());
  CollectProcess(out);
  if (const std::lock_guard lock(mutex_); collect_) collect_(out);
  return prometheus::TextSerializer().Serialize(out.families());
}

}  // namespace upsweep::server
