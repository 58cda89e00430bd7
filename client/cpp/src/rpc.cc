#include "client/cpp/src/rpc.h"

#include <google/protobuf/message.h>
#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/src/background.h"
#include "client/cpp/src/fault.h"
#include "client/cpp/src/rpc_context.h"

namespace upsweep::internal {
namespace {

using google::protobuf::Message;

class Unary {
 public:
  Unary(Route& route, const Scope& scope) : rpc_(route.replica, ConnectionOf(route), scope) {}

  grpc::CompletionQueue* queue() const { return rpc_.connection().queue; }

  void Start(const Exchange& exchange, grpc::CompletionQueue* queue, void* tag) {
    reader_ = grpc::TemplatedGenericStub<Message, Message>(rpc_.connection().channel)
                  .PrepareUnaryCall(rpc_.context(), RpcContext::Path(exchange.method),
                                    *exchange.request, queue);
    reader_->StartCall();
    reader_->Finish(exchange.reply, &status_, tag);
  }

  absl::Status status() const { return rpc_.Explain(status_); }

 private:
  static int ConnectionOf(Route& route) {
    if (!route.connection) route.connection = route.replica->NextForCall();
    return *route.connection;
  }

  RpcContext rpc_;
  std::unique_ptr<grpc::ClientAsyncResponseReader<Message>> reader_;
  grpc::Status status_;
};

// gRPC says this only in words. They are those of its balancing policies and resolvers.
bool NeverConnected(absl::string_view message) {
  for (const absl::string_view words :
       {"failed to connect to all addresses", "connections to all backends failing",
        "DNS resolution failed", "errors resolving", "empty address list"}) {
    if (absl::StartsWith(message, words)) return true;
  }
  return false;
}

// A server that wants TLS, or a certificate, just hangs up.
const char* HintAtTls(absl::string_view message, const Replica& replica) {
  if (replica.address().is_unix() ||
      !(absl::StrContains(message, "closed") || absl::StrContains(message, "reset by peer"))) {
    return "";
  }
  return replica.credentials().UsesTls(replica.address())
             ? "; does it speak TLS, and trust this client's certificate?"
             : "; does it need TLS?";
}

}  // namespace

RpcContext::RpcContext(std::shared_ptr<Replica> replica, int connection, const Scope& scope)
    : replica_(std::move(replica)),
      connection_(replica_->Connect(connection)),
      stop_(scope.stop),
      on_stop_(stop_, [this] { context_.TryCancel(); }) {
  if (scope.deadline != absl::InfiniteFuture()) {
    context_.set_deadline(absl::ToChronoTime(scope.deadline));
  }
  if (!replica_->credentials().options().token_file.empty()) {
    credentials_ = replica_->credentials().Current();
    context_.AddMetadata("authorization", credentials_->authorization);
  }
}

std::string RpcContext::Path(const char* method) {
  return absl::StrCat("/upsweep.v1.Upsweep/", method);
}

absl::Status RpcContext::Explain(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  const std::string message = status.error_message();
  const std::string server = absl::StrCat("the server at ", replica_->address().text);
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  if (code == absl::StatusCode::kCancelled && stop_.stop_requested()) return Cancelled();
  if (code == absl::StatusCode::kDeadlineExceeded) {
    return {code, absl::StrCat(server, " did not answer before the deadline")};
  }
  if (context_.GetServerTrailingMetadata().contains("upsweep-retry")) {
    if (code != absl::StatusCode::kUnavailable) return WithFault({code, message}, Fault::kBusy);
    return WithFault({code, absl::StrCat(server, " is unavailable: ", message)}, Fault::kUnreached);
  }
  // A server that stops cancels the calls it has left, and one that dies can leave them UNKNOWN.
  if (code == absl::StatusCode::kUnavailable || code == absl::StatusCode::kCancelled ||
      (code == absl::StatusCode::kUnknown && absl::StartsWith(message, "Stream removed"))) {
    const bool unreached = NeverConnected(message);
    const char* hint = unreached ? HintAtTls(message, *replica_) : "";
    return WithFault(
        absl::UnavailableError(absl::StrCat(server, " is unavailable: ", message, hint)),
        unreached ? Fault::kUnreached : Fault::kUnavailable);
  }
  if (code == absl::StatusCode::kResourceExhausted &&
      absl::StrContains(message, "larger than max")) {
    return WithFault({code, absl::StrCat("the request is more than ", server,
                                         " takes in one message; let the client choose the "
                                         "transport, or raise --max-request-bytes (",
                                         message, ")")},
                     Fault::kTooLarge);
  }
  if (code == absl::StatusCode::kNotFound) return WithFault({code, message}, Fault::kNotFound);
  if (code == absl::StatusCode::kUnauthenticated) {
    const bool stale = credentials_ != nullptr &&
                       replica_->credentials().Current(absl::ZeroDuration()) != credentials_;
    return WithFault({code, absl::StrCat(server, " refused the call: ", message)},
                     stale ? Fault::kStaleToken : Fault::kFinal);
  }
  return {code, message};
}

absl::Status CallUnary(Route& route, const Scope& scope, const Exchange& exchange) {
  // A queue of its own, so that the reply wakes this thread and no other.
  grpc::CompletionQueue queue;
  Unary call(route, scope);
  call.Start(exchange, &queue, &call);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  return call.status();
}

void StartUnary(Route& route, const Scope& scope, const Exchange& exchange,
                std::function<void(absl::Status)> done) {
  auto* call = new Unary(route, scope);
  call->Start(exchange, call->queue(), new Completion([call, done = std::move(done)] {
                absl::Status status = call->status();
                delete call;
                done(std::move(status));
              }));
}

}  // namespace upsweep::internal
