#include "upsweep/client.h"

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "client/cpp/src/address.h"
#include "client/cpp/src/wire.h"
#include "upsweep/v1/upsweep.grpc.pb.h"

namespace upsweep {
namespace {

// One gRPC connection that carries operands inside its messages.
struct InlineTransport {
  std::string address;
  std::unique_ptr<v1::Upsweep::Stub> stub;
};

// gRPC's own messages name neither the server nor the remedy.
absl::Status Explain(const grpc::Status& status, const std::string& address, size_t request_bytes) {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  std::string message = status.error_message();
  if (code == absl::StatusCode::kUnavailable) {
    message = absl::StrCat("the server at ", address, " is unavailable: ", message);
  } else if (code == absl::StatusCode::kDeadlineExceeded) {
    message = absl::StrCat("the server at ", address, " did not answer before the deadline");
  } else if (code == absl::StatusCode::kResourceExhausted &&
             absl::StrContains(message, "larger than max")) {
    message =
        absl::StrCat("the request is ", request_bytes, " bytes, more than the server at ", address,
                     " takes; send less, or raise its --max-request-bytes (", message, ")");
  }
  return {code, message};
}

template <typename Request, typename Response, typename Result>
class UnaryCall final : public internal::CallState<Result> {
 public:
  using Exchange = internal::Exchange<Request, Response, Result>;

  // `start` begins the RPC on the stub's callback interface.
  template <typename Start>
  UnaryCall(std::shared_ptr<const InlineTransport> transport, absl::StatusOr<Exchange> exchange,
            const CallOptions& options, Start start)
      : transport_(std::move(transport)), exchange_(std::move(exchange)) {
    if (!exchange_.ok()) {
      done_.Notify();
      return;
    }
    if (options.deadline != absl::InfiniteFuture()) {
      context_.set_deadline(absl::ToChronoTime(options.deadline));
    }
    start(*transport_->stub->async(), &context_, &exchange_->request, &response_,
          [this](grpc::Status status) {
            status_ = std::move(status);
            done_.Notify();
          });
  }

  ~UnaryCall() override {
    Cancel();
    done_.WaitForNotification();
  }

  bool WaitFor(absl::Duration timeout) override {
    return done_.WaitForNotificationWithTimeout(timeout);
  }

  void Cancel() override {
    if (!done_.HasBeenNotified()) context_.TryCancel();
  }

  absl::StatusOr<Result> Get() override {
    done_.WaitForNotification();
    std::call_once(decoded_, [this] { result_ = Decode(); });
    return result_;
  }

 private:
  absl::StatusOr<Result> Decode() {
    if (!exchange_.ok()) return exchange_.status();
    if (status_.ok()) return exchange_->decode(response_);
    return Explain(status_, transport_->address, exchange_->request.ByteSizeLong());
  }

  const std::shared_ptr<const InlineTransport> transport_;
  const absl::StatusOr<Exchange> exchange_;
  grpc::ClientContext context_;
  // gRPC owns these two until `done_`.
  Response response_;
  grpc::Status status_;
  absl::Notification done_;
  std::once_flag decoded_;
  absl::StatusOr<Result> result_;
};

template <typename Request, typename Response, typename Result, typename Start>
Call<Result> StartCall(std::shared_ptr<const InlineTransport> transport,
                       absl::StatusOr<internal::Exchange<Request, Response, Result>> exchange,
                       const CallOptions& options, Start start) {
  return Call<Result>(std::make_unique<UnaryCall<Request, Response, Result>>(
      std::move(transport), std::move(exchange), options, start));
}

}  // namespace

struct Client::Connection : InlineTransport {};

Client::Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

absl::StatusOr<Client> Client::Connect(absl::string_view address) {
  if (!absl::StrContains(address, ":") || absl::EndsWith(address, ":") ||
      absl::StartsWith(address, "http://") || absl::StartsWith(address, "https://")) {
    return absl::InvalidArgumentError(
        absl::StrCat("the address \"", address, "\" is neither HOST:PORT nor unix:PATH"));
  }
  grpc::ChannelArguments arguments;
  // The server bounds its replies, and a result may be eight times its request or more.
  arguments.SetMaxReceiveMessageSize(-1);
  // A proxy named in the environment would take "localhost" to mean itself.
  if (internal::IsLocalAddress(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);

  auto connection = std::make_shared<Connection>();
  connection->address = std::string(address);
  connection->stub = v1::Upsweep::NewStub(grpc::CreateCustomChannel(
      connection->address, grpc::InsecureChannelCredentials(), arguments));
  return Client(std::move(connection));
}

absl::StatusOr<ScanResult> Client::Scan(Operator op, const TensorView& input,
                                        const ScanOptions& options, const CallOptions& call) const {
  return ScanAsync(op, input, options, call).Get();
}

absl::StatusOr<HistogramResult> Client::Histogram(const TensorView& input,
                                                  const HistogramOptions& options,
                                                  const CallOptions& call) const {
  return HistogramAsync(input, options, call).Get();
}

absl::StatusOr<ServerInfo> Client::Info(const CallOptions& call) const {
  return InfoAsync(call).Get();
}

Call<ScanResult> Client::ScanAsync(Operator op, const TensorView& input, const ScanOptions& options,
                                   const CallOptions& call) const {
  return StartCall(connection_, internal::EncodeScan(op, input, options), call,
                   [](auto& stub, auto... arguments) { stub.Scan(arguments...); });
}

Call<HistogramResult> Client::HistogramAsync(const TensorView& input,
                                             const HistogramOptions& options,
                                             const CallOptions& call) const {
  return StartCall(connection_, internal::EncodeHistogram(input, options), call,
                   [](auto& stub, auto... arguments) { stub.Histogram(arguments...); });
}

Call<ServerInfo> Client::InfoAsync(const CallOptions& call) const {
  return StartCall(connection_, internal::EncodeInfo(), call,
                   [](auto& stub, auto... arguments) { stub.Info(arguments...); });
}

}  // namespace upsweep
