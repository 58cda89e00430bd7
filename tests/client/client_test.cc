// The library against a scripted server, which can stall and lie as the real one will not.

#include "upsweep/client.h"

#include <gmock/gmock.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "client/cpp/src/address.h"
#include "tests/client/client_servers.h"
#include "upsweep/v1/upsweep.grpc.pb.h"

namespace upsweep {
namespace {

using absl::StatusCode;
using test::ExpectError;
using testing::ElementsAre;

constexpr int kMaxRequestBytes = 1 << 20;
const CallOptions kInline = {.transport = Transport::kInline};

void FillWithZeros(v1::Tensor* tensor, Dtype dtype, const Shape& shape) {
  tensor->set_dtype(static_cast<v1::Dtype>(dtype));
  tensor->mutable_shape()->Assign(shape.begin(), shape.end());
  tensor->mutable_data()->assign(ByteSize(dtype, shape).value(), '\0');
}

template <typename T>
std::vector<T> Elements(const v1::Tensor& tensor) {
  return test::ToVector<T>(Tensor::FromBytes(static_cast<Dtype>(tensor.dtype()),
                                             {tensor.shape().begin(), tensor.shape().end()},
                                             tensor.data())
                               .value());
}

class ClientTest : public testing::Test, public v1::Upsweep::Service {
 protected:
  ClientTest() {
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
    client_ = Client::Connect(absl::StrCat("127.0.0.1:", port)).value();
  }

  ~ClientTest() override {
    release_.Notify();
    server_->Shutdown();
  }

  grpc::Status Scan(grpc::ServerContext*, const v1::ScanRequest* request,
                    v1::ScanResponse* reply) override {
    *reply->mutable_output() = request->input();
    return on_scan_(*request, *reply);
  }

  grpc::Status Histogram(grpc::ServerContext*, const v1::HistogramRequest* request,
                         v1::HistogramResponse* reply) override {
    histogram_request_ = *request;
    *reply = histogram_reply_;
    return grpc::Status::OK;
  }

  grpc::Status Info(grpc::ServerContext*, const v1::InfoRequest*,
                    v1::InfoResponse* reply) override {
    *reply = info_reply_;
    return grpc::Status::OK;
  }

  // `edit` gets a reply that echoes the input.
  void EditScanReplies(const std::function<void(v1::ScanResponse&)>& edit) {
    on_scan_ = [edit](const v1::ScanRequest&, v1::ScanResponse& reply) {
      edit(reply);
      return grpc::Status::OK;
    };
  }

  // The request that these options make.
  v1::ScanRequest Sent(const ScanOptions& options) {
    v1::ScanRequest seen;
    on_scan_ = [&seen](const v1::ScanRequest& request, v1::ScanResponse&) {
      seen = request;
      return grpc::Status(grpc::StatusCode::OUT_OF_RANGE, "position 7");
    };
    ExpectError(client_->Scan(Operator::kMax, {input_, {1, 3}}, options).status(),
                StatusCode::kOutOfRange, "position 7");
    return seen;
  }

  void StallOneScan() {
    EditScanReplies([this](v1::ScanResponse&) {
      arrived_.Notify();
      release_.WaitForNotification();
    });
  }

  v1::Histogram* AddHistogram(const Shape& rows, int64_t bins) {
    v1::Histogram* histogram = histogram_reply_.add_histograms();
    Shape counts = rows;
    counts.push_back(bins);
    FillWithZeros(histogram->mutable_edges(), Dtype::kF64, {bins + 1});
    FillWithZeros(histogram->mutable_counts(), Dtype::kI64, counts);
    FillWithZeros(histogram->mutable_weight_sums(), Dtype::kF64, counts);
    FillWithZeros(histogram->mutable_below(), Dtype::kI64, rows);
    FillWithZeros(histogram->mutable_above(), Dtype::kI64, rows);
    FillWithZeros(histogram->mutable_nan(), Dtype::kI64, rows);
    return histogram;
  }

  const std::vector<float> input_ = {1, 2, 3};
  std::function<grpc::Status(const v1::ScanRequest&, v1::ScanResponse&)> on_scan_ =
      [](const auto&, auto&) { return grpc::Status::OK; };
  v1::HistogramRequest histogram_request_;
  v1::HistogramResponse histogram_reply_;
  v1::InfoResponse info_reply_;
  absl::Notification arrived_;
  absl::Notification release_;
  std::unique_ptr<grpc::Server> server_;
  std::optional<Client> client_;
};

TEST_F(ClientTest, ReturnsTheReplysElementsAndExecution) {
  EditScanReplies([](v1::ScanResponse& reply) {
    reply.mutable_execution()->set_device("gpu1");
    reply.mutable_execution()->set_batch_size(4);
    reply.mutable_execution()->set_run_seconds(0.5);
    reply.mutable_execution()->set_kernel_seconds(0.25);
  });
  const ScanResult result = client_->Scan(Operator::kSum, input_).value();
  EXPECT_THAT(result.output.values<float>().value(), ElementsAre(1, 2, 3));
  EXPECT_EQ(result.totals.size(), 0);
  EXPECT_EQ(result.execution.device, "gpu1");
  EXPECT_EQ(result.execution.batch_size, 4);
  EXPECT_EQ(result.execution.run_time, absl::Milliseconds(500));
  EXPECT_EQ(result.execution.kernel_time, absl::Milliseconds(250));
}

TEST_F(ClientTest, SendsEveryScanOption) {
  const std::array<int32_t, 2> offsets = {0, 1};
  const v1::ScanRequest request = Sent({.axis = 0,
                                        .exclusive = true,
                                        .reverse = true,
                                        .include_initial = true,
                                        .init = input_,
                                        .dtype = Dtype::kBf16,
                                        .offsets = offsets,
                                        .totals = Totals::kAlso,
                                        .skip_nan = true,
                                        .wrap = true,
                                        .indices = true,
                                        .coefficient = input_,
                                        .alpha = 0.5,
                                        .device = Device::kCpu});
  EXPECT_EQ(request.op(), v1::OPERATOR_MAX);
  EXPECT_THAT(request.input().shape(), ElementsAre(1, 3));
  EXPECT_EQ(Elements<float>(request.input()), input_);
  EXPECT_TRUE(request.has_axis() && request.axis() == 0);
  EXPECT_TRUE(request.exclusive() && request.reverse() && request.include_initial());
  EXPECT_TRUE(request.skip_nan() && request.wrap() && request.indices());
  EXPECT_EQ(Elements<float>(request.init()), input_);
  EXPECT_EQ(request.dtype(), v1::DTYPE_BF16);
  EXPECT_THAT(Elements<int32_t>(request.offsets()), ElementsAre(0, 1));
  EXPECT_EQ(request.totals(), v1::TOTALS_ALSO);
  EXPECT_EQ(Elements<float>(request.coefficients()), input_);
  EXPECT_EQ(request.alpha(), 0.5);
  EXPECT_EQ(request.device(), v1::DEVICE_CPU);
}

TEST_F(ClientTest, SendsScalarsUnrounded) {
  EXPECT_THAT(Elements<int64_t>(Sent({.init = INT64_MIN + 1}).init()), ElementsAre(INT64_MIN + 1));
  EXPECT_THAT(Elements<uint64_t>(Sent({.init = UINT64_MAX}).init()), ElementsAre(UINT64_MAX));
  EXPECT_THAT(Elements<double>(Sent({.init = 0.1}).init()), ElementsAre(0.1));
  EXPECT_EQ(Sent({.coefficient = 0.0}).factor_case(), v1::ScanRequest::kCoefficient);
  EXPECT_FALSE(Sent({}).has_init());
}

TEST_F(ClientTest, SendsEveryHistogramOption) {
  AddHistogram({1}, 4);
  AddHistogram({1}, 2);
  AddHistogram({1}, 7);
  const std::array<double, 1> weights = {0.25};
  const auto result = client_->Histogram(
      {input_, {1, 1, 3}}, {.bins = EvenBins{4, Range{-1, 1}},
                            .half_open = true,
                            .absolute = true,
                            .per_row = true,
                            .channels = {{2}, {0, EdgeBins{input_}}, {1, UnitBins{7}}},
                            .weights = TensorView(weights, {1, 1}),
                            .device = Device::kGpu});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_THAT(result->histograms.at(2).weight_sums.shape(), ElementsAre(1, 7));

  const v1::HistogramRequest& request = histogram_request_;
  EXPECT_EQ(request.bins().even().count(), 4);
  EXPECT_EQ(request.bins().even().range().low_or_zero(), -1);
  EXPECT_EQ(request.bins().even().range().high_or_zero(), 1);
  EXPECT_TRUE(request.half_open() && request.absolute() && request.per_row());
  ASSERT_EQ(request.channels_size(), 3);
  EXPECT_EQ(request.channels(0).index(), 2);
  EXPECT_FALSE(request.channels(0).has_bins());
  EXPECT_EQ(Elements<float>(request.channels(1).bins().edges()), input_);
  EXPECT_EQ(request.channels(2).bins().unit(), 7);
  EXPECT_THAT(Elements<double>(request.weights()), ElementsAre(0.25));
  EXPECT_EQ(request.device(), v1::DEVICE_GPU);
}

TEST_F(ClientTest, AcceptsAReplyPastGrpcsDefaultLimit) {
  constexpr int64_t kCount = 1'000'000;
  EditScanReplies([](v1::ScanResponse& reply) {
    FillWithZeros(reply.mutable_output(), Dtype::kU64, {kCount});
  });
  EXPECT_EQ(client_->Scan(Operator::kSum, std::vector<uint8_t>(kCount), {}, kInline)
                .value()
                .output.size(),
            kCount);
}

TEST_F(ClientTest, ExplainsARequestPastTheServersLimit) {
  ExpectError(client_->Scan(Operator::kSum, std::vector<uint8_t>(kMaxRequestBytes + 1), {}, kInline)
                  .status(),
              StatusCode::kResourceExhausted, "--max-request-bytes");
}

TEST_F(ClientTest, RefusesATensorThatDoesNotFillItsShape) {
  ExpectError(client_->Scan(Operator::kSum, {input_, {2, 2}}).status(),
              StatusCode::kInvalidArgument, "input: shape (2, 2) of f32 takes 16 bytes");
  ExpectError(client_->Histogram(input_, {.weights = TensorView(input_, {-3})}).status(),
              StatusCode::kInvalidArgument, "weights: shape (-3) has a negative extent");
}

TEST_F(ClientTest, RefusesAScanReplyThatDoesNotFit) {
  const auto expect = [&](const ScanOptions& options, const std::string& text) {
    ExpectError(client_->Scan(Operator::kMax, input_, options).status(), StatusCode::kInternal,
                text);
  };
  expect({.include_initial = true}, "output: its shape is (3), not (4)");
  expect({.dtype = Dtype::kF64}, "output: its type is f32, not f64");
  expect({.totals = Totals::kOnly}, "totals: it is missing");
  expect({.indices = true}, "indices: it is missing");
  expect({.axis = 1}, "has no meaning");
  EditScanReplies([](auto& reply) { reply.mutable_output()->mutable_data()->pop_back(); });
  expect({}, "takes 12 bytes, but there are 11");
  EditScanReplies(
      [](auto& reply) { reply.mutable_output()->set_dtype(static_cast<v1::Dtype>(99)); });
  expect({}, "no known type");
}

TEST_F(ClientTest, RefusesAHistogramReplyThatDoesNotFit) {
  ExpectError(client_->Histogram(input_).status(), StatusCode::kInternal, "there are 0, not 1");
  v1::Histogram* histogram = AddHistogram({}, 10);
  EXPECT_TRUE(client_->Histogram(input_).ok());
  FillWithZeros(histogram->mutable_edges(), Dtype::kF64, {10});
  ExpectError(client_->Histogram(input_).status(), StatusCode::kInternal, "edges: its shape");
}

TEST_F(ClientTest, InfoLeavesOutWhatANewerServerAdded) {
  info_reply_.add_operators()->set_op(static_cast<v1::Operator>(99));
  info_reply_.add_operators()->set_op(v1::OPERATOR_PROD);
  info_reply_.add_dtypes(static_cast<v1::Dtype>(99));
  info_reply_.add_dtypes(v1::DTYPE_F16);
  info_reply_.mutable_limits()->set_max_bins(5);
  info_reply_.add_kinds("scan");
  const ServerInfo info = client_->Info().value();
  ASSERT_EQ(info.operators.size(), 1);
  EXPECT_EQ(info.operators[0].op, Operator::kProd);
  EXPECT_THAT(info.histogram_dtypes, ElementsAre(Dtype::kF16));
  EXPECT_EQ(info.limits.max_bins, 5);
  EXPECT_THAT(info.kinds, ElementsAre("scan"));
  // As from the first release, the reply has none.
  EXPECT_EQ(info.numerics_version, 1);
}

TEST_F(ClientTest, ADeadlineEndsAStalledCall) {
  StallOneScan();
  const CallOptions call{.deadline = absl::Now() + absl::Milliseconds(50)};
  ExpectError(client_->Scan(Operator::kSum, input_, {}, call).status(),
              StatusCode::kDeadlineExceeded, "deadline");
}

TEST_F(ClientTest, CancelEndsAStalledCall) {
  StallOneScan();
  const Call<ScanResult> call = client_->ScanAsync(Operator::kSum, input_);
  arrived_.WaitForNotification();
  EXPECT_FALSE(call.WaitFor(absl::ZeroDuration()));
  call.Cancel();
  EXPECT_EQ(call.Get().status().code(), StatusCode::kCancelled);
}

TEST_F(ClientTest, DroppingAStalledCallLeavesTheClientUsable) {
  StallOneScan();
  {
    const Call<ScanResult> call = client_->ScanAsync(Operator::kSum, input_);
    arrived_.WaitForNotification();
  }
  EXPECT_TRUE(client_->Info().ok());
}

TEST_F(ClientTest, CallsInFlightKeepTheirOwnResultsAndOutliveTheClient) {
  std::array<std::array<int32_t, 1>, 32> inputs{};
  std::vector<Call<ScanResult>> calls;
  for (int32_t i = 0; i < std::ssize(inputs); ++i) {
    inputs[i][0] = i;
    calls.push_back(client_->ScanAsync(Operator::kMin, inputs[i]));
  }
  client_.reset();
  for (int32_t i = 0; i < std::ssize(inputs); ++i) {
    EXPECT_THAT(calls[i].Get().value().output.values<int32_t>().value(), ElementsAre(i));
    EXPECT_EQ(calls[i].Get().value().output.size(), 1) << "asked again";
  }
}

TEST_F(ClientTest, ACallbackRunsOnAnotherThreadAndMayStartCalls) {
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> left = 100;
  std::function<void(const absl::StatusOr<ScanResult>&)> next = [&](const auto& result) {
    EXPECT_NE(std::this_thread::get_id(), caller);
    // Every other call fails before it is sent.
    EXPECT_EQ(result.ok(), left % 2 == 1);
    if (--left == 0) return arrived_.Notify();
    client_->ScanAsync(Operator::kSum, {input_, {3 + (left + 1) % 2}}).Then(next);
  };
  client_->ScanAsync(Operator::kSum, {input_, {4}}).Then(next);
  arrived_.WaitForNotification();
}

TEST(ConnectTest, NamesAnAddressThatIsEmptyOrSilent) {
  ExpectError(Client::Connect("").status(), StatusCode::kInvalidArgument, "HOST:PORT");
  const std::string address = "unix:" + testing::TempDir() + "upsweep-absent/server.sock";
  ExpectError(Client::Connect(address).value().Info().status(), StatusCode::kUnavailable, address);
}

TEST(ConnectTest, ReadsAddressesAsTheTableSays) {
  for (const nlohmann::json& row : test::Cases("addresses")) {
    SCOPED_TRACE(row.dump());
    const auto addresses = internal::ParseAddresses(row["given"].get<std::string>());
    if (!row.contains("means")) {
      ExpectError(addresses.status(), StatusCode::kInvalidArgument, "HOST:PORT");
      continue;
    }
    ASSERT_EQ(addresses.status(), absl::OkStatus());
    std::vector<std::string> texts;
    for (const internal::Address& address : *addresses) {
      texts.push_back(address.text);
      EXPECT_EQ(address.IsLocal(), row["local"].get<bool>());
    }
    EXPECT_EQ(texts, row["means"].get<std::vector<std::string>>());
  }
}

TEST(TensorTest, GuardsItsTypeAndShape) {
  const Tensor tensor = Tensor::FromVector<int16_t>({1, 2});
  ExpectError(tensor.values<uint16_t>().status(), StatusCode::kInvalidArgument, "i16, not u16");
  EXPECT_EQ(tensor.Reshape({2, 1}).value().bytes().data(), tensor.bytes().data());
  EXPECT_FALSE(tensor.Reshape({3}).ok());
  EXPECT_EQ(ByteSize(Dtype::kF64, {}).value(), 8);
  EXPECT_FALSE(ByteSize(Dtype::kU8, {0, int64_t{1} << 32, int64_t{1} << 32}).ok());
}

TEST(TensorTest, WidensHalves) {
  EXPECT_EQ(ToFloat(Float16{0x0001}), 0x1p-24F);
  EXPECT_EQ(ToFloat(Float16{0xfbff}), -65504);
  EXPECT_EQ(ToFloat(Float16{0x7c00}), INFINITY);
  EXPECT_TRUE(std::isnan(ToFloat(Float16{0x7c01})));
  EXPECT_EQ(ToFloat(BFloat16{0x4381}), 258);
}

TEST(NamesTest, MatchTheWireContract) {
  for (int i = 1; i <= v1::Dtype_MAX; ++i) {
    const auto dtype = static_cast<Dtype>(i);
    EXPECT_EQ("DTYPE_" + absl::AsciiStrToUpper(Name(dtype)), v1::Dtype_Name(i));
    EXPECT_EQ(ParseDtype(Name(dtype)), dtype);
  }
  EXPECT_EQ(Name(Operator::kLogSumExp), "logsumexp");
  EXPECT_EQ(ParseOperator("ewma"), Operator::kEwma);
  EXPECT_EQ(ParseOperator("unspecified"), std::nullopt);
  EXPECT_EQ(Name(Transport::kStreamed), "streamed");
  EXPECT_EQ(ParseTransport("ring"), Transport::kRing);
}

}  // namespace
}  // namespace upsweep
