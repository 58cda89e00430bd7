#include "bench/echo_server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_unary_call.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

namespace upsweep::bench {
namespace {

constexpr int kWaitingCalls = 256;

struct EchoedCall {
  grpc::ServerContext context;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer{&context};
  grpc::ByteBuffer bytes;
  bool answered = false;
};

// A registered method takes two events for a call, where gRPC's generic service takes three.
class EchoService final : public grpc::Service {
 public:
  EchoService() {
    AddMethod(new grpc::internal::RpcServiceMethod(kEchoMethod,
                                                   grpc::internal::RpcMethod::NORMAL_RPC, nullptr));
  }

  void Serve(grpc::ServerCompletionQueue* queue) {
    for (int i = 0; i < kWaitingCalls; ++i) Await(queue);
    void* tag = nullptr;
    bool ok = false;
    while (queue->Next(&tag, &ok)) {
      auto* call = static_cast<EchoedCall*>(tag);
      if (!ok || call->answered) {
        delete call;
        continue;
      }
      call->answered = true;
      call->writer.Finish(call->bytes, grpc::Status::OK, call);
      Await(queue);
    }
  }

 private:
  void Await(grpc::ServerCompletionQueue* queue) {
    auto* call = new EchoedCall;
    RequestAsyncUnary(0, &call->context, &call->bytes, &call->writer, queue, queue, call);
  }
};

}  // namespace

void ServeEcho(int threads) {
  EchoService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kEchoFrameBytes);
  builder.RegisterService(&service);
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues(threads);
  for (auto& queue : queues) queue = builder.AddCompletionQueue();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) std::_Exit(1);
  for (auto& queue : queues) std::thread(&EchoService::Serve, &service, queue.get()).detach();

  std::printf("%d\n", port);
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
  std::_Exit(0);
}

}  // namespace upsweep::bench
