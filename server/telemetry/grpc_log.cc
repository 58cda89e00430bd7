#include "server/telemetry/grpc_log.h"

#if UPSWEEP_GRPC_LOGS_TO_ABSEIL
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#else
#include <google/protobuf/message_lite.h>
#include <grpc/support/log.h>
#endif

#include "server/telemetry/log.h"
#include "server/telemetry/throttle.h"

namespace upsweep::server {
namespace {

void Forward(bool is_error, std::string_view message) {
  static Throttle throttle;
  // Its errors are mostly a peer's. The server reports those that stop it.
  const Level level = is_error ? Level::kWarn : Level::kDebug;
  if (!IsLogged(level)) return;
  const std::optional<int64_t> held_back = throttle.Pass();
  if (!held_back) return;
  Fields fields;
  fields.Text("source", "grpc");
  if (*held_back > 0) fields.Integer("suppressed", *held_back);
  Log(level, message, fields);
}

}  // namespace

#if UPSWEEP_GRPC_LOGS_TO_ABSEIL
void CaptureGrpcLog() {
  class Sink final : public absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      Forward(entry.log_severity() >= absl::LogSeverity::kWarning, entry.text_message());
    }
  };
  absl::InitializeLog();
  // The last words before a crash cannot wait for the log's thread.
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);
}
#else
void CaptureGrpcLog() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    Forward(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
#if GOOGLE_PROTOBUF_VERSION < 4022000
  // It logs each request that has invalid UTF-8.
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char*, int,
                                     const std::string& message) { Forward(true, message); });
#endif
}
#endif

}  // namespace upsweep::server
