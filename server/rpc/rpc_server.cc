#include "server/rpc/rpc_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include <chrono>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "grpc/health/v1/health.pb.h"
#include "server/rpc/service.h"

namespace upsweep::server {
namespace {

// Calls that are still running this long after a stop are cancelled.
constexpr std::chrono::seconds kGracePeriod(10);

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(const std::vector<std::string>& addresses, const Limits& limits, Engine& engine,
             Metrics& metrics)
      : service_(limits, engine, metrics), ports_(addresses.size()) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    // Keeps the health service's description in the program, for reflection.
    std::ignore = grpc::health::v1::HealthCheckRequest::descriptor();

    grpc::ServerBuilder builder;
    for (size_t i = 0; i < addresses.size(); ++i) {
      builder.AddListeningPort(addresses[i], grpc::InsecureServerCredentials(), &ports_[i]);
    }
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(static_cast<int>(limits.max_request_bytes));
    // A small compressed message could otherwise unpack to any size.
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    if (started()) {
      server_->GetHealthCheckService()->SetServingStatus(v1::Upsweep::service_full_name(), true);
    }
  }

  ~GrpcServer() override {
    if (!started()) return;
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() + kGracePeriod);
  }

  bool started() const { return server_ != nullptr; }
  const std::vector<int>& ports() const override { return ports_; }

 private:
  Service service_;
  std::vector<int> ports_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    const std::vector<std::string>& addresses, const Limits& limits, Engine& engine,
    Metrics& metrics) {
  auto server = std::make_unique<GrpcServer>(addresses, limits, engine, metrics);
  if (server->started()) return server;
  return absl::UnavailableError(absl::StrCat("cannot listen on ", absl::StrJoin(addresses, " and "),
                                             "; gRPC's log above has the cause"));
}

}  // namespace upsweep::server
