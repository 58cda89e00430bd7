#include "server/rpc/service.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <string>
#include <utility>

#include "server/rpc/decode.h"
#include "server/rpc/encode.h"
#include "server/rpc/tensors.h"

namespace upsweep::server {

class Service::Call {
 public:
  Call(grpc::CallbackServerContext* context, const char* method, const char* op, Metrics& metrics)
      : context_(context),
        reactor_(context->DefaultReactor()),
        method_(method),
        op_(op),
        metrics_(&metrics) {}

  grpc::ServerUnaryReactor* reactor() const { return reactor_; }

  bool GaveUp() const {
    return context_->IsCancelled() || context_->deadline() < std::chrono::system_clock::now();
  }

  // The request, the response and the context may be gone afterwards.
  void Finish(const Outcome& outcome) const {
    const std::string message(outcome.status.message());
    if (absl::IsUnavailable(outcome.status)) spdlog::error("{}: {}", outcome.device, message);
    metrics_->RecordCall(method_, op_, outcome,
                         std::chrono::duration<double>(Clock::now() - start_).count());
    // The two libraries number their codes alike.
    reactor_->Finish({static_cast<grpc::StatusCode>(outcome.status.code()), message});
  }

 private:
  grpc::CallbackServerContext* context_;
  grpc::ServerUnaryReactor* reactor_;
  const char* method_;
  const char* op_;
  Metrics* metrics_;
  Clock::time_point start_ = Clock::now();
};

Service::Service(const Limits& limits, Engine& engine, Metrics& metrics)
    : limits_(limits),
      engine_(engine),
      metrics_(metrics),
      info_(Describe(engine.devices(), limits)) {}

template <class Request, class Response>
void Service::Run(const Call& call, const Request& request, Response& response) {
  absl::StatusOr<Job> job = Decode(request, limits_);
  if (!job.ok()) return call.Finish({job.status()});
  const auto done = [call, &request, &response](Job& finished, const Outcome& outcome) {
    if (outcome.status.ok()) Encode(finished, outcome, IsList(request.input()), response);
    call.Finish(outcome);
  };
  engine_.Submit(*std::move(job), {done, [call] { return call.GaveUp(); }});
}

grpc::ServerUnaryReactor* Service::Scan(grpc::CallbackServerContext* context,
                                        const v1::ScanRequest* request,
                                        v1::ScanResponse* response) {
  const absl::StatusOr<kernels::Operator> op = DecodeOperator(request->op());
  const Call call(context, "Scan", op.ok() ? TraitsOf(*op).name : "none", metrics_);
  Run(call, *request, *response);
  return call.reactor();
}

grpc::ServerUnaryReactor* Service::Histogram(grpc::CallbackServerContext* context,
                                             const v1::HistogramRequest* request,
                                             v1::HistogramResponse* response) {
  const Call call(context, "Histogram", "none", metrics_);
  Run(call, *request, *response);
  return call.reactor();
}

grpc::ServerUnaryReactor* Service::Info(grpc::CallbackServerContext* context,
                                        const v1::InfoRequest* /*request*/,
                                        v1::InfoResponse* response) {
  const Call call(context, "Info", "none", metrics_);
  *response = info_;
  call.Finish({});
  return call.reactor();
}

}  // namespace upsweep::server
