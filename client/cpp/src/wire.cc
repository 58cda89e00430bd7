#include "client/cpp/src/wire.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/status_macros.h"
#include "upsweep/client.h"

namespace upsweep::internal {
namespace {

// The enums are converted by value.
static_assert(static_cast<int>(Dtype::kBool) == v1::DTYPE_BOOL);
static_assert(static_cast<int>(Dtype::kF64) == v1::DTYPE_F64);
static_assert(static_cast<int>(Operator::kSum) == v1::OPERATOR_SUM);
static_assert(static_cast<int>(Operator::kRecurrence) == v1::OPERATOR_RECURRENCE);
static_assert(static_cast<int>(Totals::kOnly) == v1::TOTALS_ONLY);
static_assert(static_cast<int>(Device::kGpu) == v1::DEVICE_GPU);

bool IsKnownDtype(int dtype) { return dtype != v1::DTYPE_UNSPECIFIED && v1::Dtype_IsValid(dtype); }

// Copies the operands of one request, and stops before they outgrow a message.
class OperandEncoder {
 public:
  absl::Status Encode(absl::string_view field, const TensorView& view, v1::Tensor* tensor) {
    if (const absl::Status valid = view.Validate(); !valid.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(field, ": ", valid.message()));
    }
    if (std::cmp_greater(view.bytes().size(), room_)) {
      return absl::ResourceExhaustedError(
          absl::StrCat(field, ": its ", view.bytes().size(), " bytes take the request past the ",
                       kMaxMessageBytes, " that one message can hold"));
    }
    room_ -= std::ssize(view.bytes());
    tensor->set_dtype(static_cast<v1::Dtype>(view.dtype()));
    tensor->mutable_shape()->Add(view.shape().begin(), view.shape().end());
    tensor->mutable_data()->assign(reinterpret_cast<const char*>(view.bytes().data()),
                                   view.bytes().size());
    return absl::OkStatus();
  }

  absl::Status EncodeBins(const Bins& bins, v1::Bins* message) {
    if (const auto* edges = std::get_if<EdgeBins>(&bins)) {
      return Encode("edges", edges->edges, message->mutable_edges());
    }
    if (const auto* unit = std::get_if<UnitBins>(&bins)) message->set_unit(unit->count);
    if (const auto* even = std::get_if<EvenBins>(&bins)) {
      message->mutable_even()->set_count(even->count);
      if (even->range) {
        message->mutable_even()->mutable_range()->set_low(even->range->low);
        message->mutable_even()->mutable_range()->set_high(even->range->high);
      }
    }
    return absl::OkStatus();
  }

 private:
  int64_t room_ = kMaxMessageBytes;
};

std::optional<TensorView> InitView(const ScanOptions& options) {
  const auto scalar = [](const auto* value) { return TensorView(std::span(value, 1), Shape{}); };
  if (const auto* value = std::get_if<int64_t>(&options.init)) return scalar(value);
  if (const auto* value = std::get_if<uint64_t>(&options.init)) return scalar(value);
  if (const auto* value = std::get_if<double>(&options.init)) return scalar(value);
  if (const auto* view = std::get_if<TensorView>(&options.init)) return *view;
  return std::nullopt;
}

absl::Status BadReply(absl::string_view field, absl::string_view fault) {
  return absl::InternalError(absl::StrCat("the server's reply is malformed: ", field, ": ", fault));
}

// Takes a tensor that must have one of `shapes`, and the type `dtype` if that is given.
absl::StatusOr<Tensor> Take(absl::string_view field, v1::Tensor* message,
                            std::optional<Dtype> dtype, const std::vector<Shape>& shapes) {
  if (!IsKnownDtype(message->dtype())) return BadReply(field, "it is missing or of no known type");
  const auto actual = static_cast<Dtype>(message->dtype());
  if (dtype && actual != *dtype) {
    return BadReply(field, absl::StrCat("its type is ", Name(actual), ", not ", Name(*dtype)));
  }
  Shape shape(message->shape().begin(), message->shape().end());
  if (std::ranges::find(shapes, shape) == shapes.end()) {
    return BadReply(field, absl::StrCat("its shape is (", absl::StrJoin(shape, ", "), "), not (",
                                        absl::StrJoin(shapes.front(), ", "), ")"));
  }
  auto tensor = Tensor::FromBytes(actual, std::move(shape), std::move(*message->mutable_data()));
  if (!tensor.ok()) return BadReply(field, tensor.status().message());
  return tensor;
}

Execution DecodeExecution(const v1::Execution& message) {
  return {.device = message.device(),
          .batch_size = message.batch_size(),
          .queue_time = absl::Seconds(message.queue_seconds()),
          .run_time = absl::Seconds(message.run_seconds())};
}

// What a scan's reply must hold.
struct ExpectedScan {
  std::optional<Dtype> dtype;
  std::optional<Shape> output;
  std::optional<Shape> totals;
  bool indices = false;
};

// Nothing if the request has no meaning, in which case the server owes an error.
std::optional<ExpectedScan> ExpectScan(const Shape& input, const ScanOptions& options) {
  Shape output = input.empty() ? Shape{1} : input;
  const int64_t rank = std::ssize(output);
  const int64_t axis = options.axis < 0 ? options.axis + rank : options.axis;
  if (axis < 0 || axis >= rank) return std::nullopt;

  Shape totals = output;
  int64_t segments = 1;
  if (options.offsets) {
    const size_t count = options.offsets->bytes().size() / ElementSize(options.offsets->dtype());
    segments = static_cast<int64_t>(count) - 1;
    totals[axis] = segments;
  } else {
    totals.erase(totals.begin() + axis);
  }
  if (!options.include_initial) {
    output = input;
  } else if (__builtin_add_overflow(output[axis], segments, &output[axis])) {
    return std::nullopt;
  }

  ExpectedScan expected{.dtype = options.dtype, .indices = options.indices};
  if (options.totals != Totals::kOnly) expected.output = std::move(output);
  if (options.totals != Totals::kNone) expected.totals = std::move(totals);
  return expected;
}

absl::StatusOr<ScanResult> DecodeScan(const std::optional<ExpectedScan>& expected,
                                      v1::ScanResponse& reply) {
  if (!expected) return BadReply("output", "it answers a request whose axis is invalid");
  ScanResult result{.execution = DecodeExecution(reply.execution())};
  std::optional<Dtype> dtype = expected->dtype;
  if (const std::optional<Shape>& shape = expected->output) {
    ASSIGN_OR_RETURN(result.output, Take("output", reply.mutable_output(), dtype, {*shape}));
    dtype = result.output.dtype();
    if (expected->indices) {
      ASSIGN_OR_RETURN(result.indices,
                       Take("indices", reply.mutable_indices(), Dtype::kI64, {*shape}));
    }
  }
  if (const std::optional<Shape>& shape = expected->totals) {
    ASSIGN_OR_RETURN(result.totals, Take("totals", reply.mutable_totals(), dtype, {*shape}));
  }
  return result;
}

// What a histogram's reply must hold.
struct ExpectedHistograms {
  Shape rows;
  // For each histogram.
  std::vector<int64_t> bins;
  bool weighted = false;
};

int64_t BinCount(const Bins& bins) {
  if (const auto* even = std::get_if<EvenBins>(&bins)) return even->count;
  if (const auto* unit = std::get_if<UnitBins>(&bins)) return unit->count;
  const TensorView& edges = std::get<EdgeBins>(bins).edges;
  return static_cast<int64_t>(edges.bytes().size() / ElementSize(edges.dtype())) - 1;
}

ExpectedHistograms ExpectHistograms(const Shape& input, const HistogramOptions& options) {
  ExpectedHistograms expected{.weighted = options.weights.has_value()};
  if (options.per_row) {
    const int64_t inner_axes = options.channels.empty() ? 1 : 2;
    expected.rows.assign(input.begin(), input.end() - std::min(inner_axes, std::ssize(input)));
  }
  for (const Channel& channel : options.channels) {
    expected.bins.push_back(BinCount(channel.bins ? *channel.bins : options.bins));
  }
  if (options.channels.empty()) expected.bins.push_back(BinCount(options.bins));
  return expected;
}

absl::StatusOr<Histogram> DecodeHistogram(const Shape& rows, int64_t bins, bool weighted,
                                          v1::Histogram* message) {
  if (bins == INT64_MAX) return BadReply("counts", "no message holds so many bins");
  Shape counts = rows;
  counts.push_back(bins);
  Shape row_edges = rows;
  row_edges.push_back(bins + 1);

  Histogram result;
  ASSIGN_OR_RETURN(result.edges,
                   Take("edges", message->mutable_edges(), Dtype::kF64, {{bins + 1}, row_edges}));
  ASSIGN_OR_RETURN(result.counts, Take("counts", message->mutable_counts(), Dtype::kI64, {counts}));
  ASSIGN_OR_RETURN(result.below, Take("below", message->mutable_below(), Dtype::kI64, {rows}));
  ASSIGN_OR_RETURN(result.above, Take("above", message->mutable_above(), Dtype::kI64, {rows}));
  ASSIGN_OR_RETURN(result.nan, Take("nan", message->mutable_nan(), Dtype::kI64, {rows}));
  if (weighted) {
    ASSIGN_OR_RETURN(result.weight_sums,
                     Take("weight_sums", message->mutable_weight_sums(), Dtype::kF64, {counts}));
  }
  return result;
}

absl::StatusOr<HistogramResult> DecodeHistograms(const ExpectedHistograms& expected,
                                                 v1::HistogramResponse& reply) {
  if (reply.histograms_size() != std::ssize(expected.bins)) {
    return BadReply("histograms", absl::StrCat("there are ", reply.histograms_size(), ", not ",
                                               expected.bins.size()));
  }
  HistogramResult result{.execution = DecodeExecution(reply.execution())};
  for (int i = 0; i < reply.histograms_size(); ++i) {
    ASSIGN_OR_RETURN(Histogram histogram,
                     DecodeHistogram(expected.rows, expected.bins[i], expected.weighted,
                                     reply.mutable_histograms(i)));
    result.histograms.push_back(std::move(histogram));
  }
  return result;
}

std::vector<Dtype> KnownDtypes(const google::protobuf::RepeatedField<int>& dtypes) {
  std::vector<Dtype> known;
  for (const int dtype : dtypes) {
    if (IsKnownDtype(dtype)) known.push_back(static_cast<Dtype>(dtype));
  }
  return known;
}

absl::StatusOr<ServerInfo> DecodeInfo(const v1::InfoResponse& reply) {
  const v1::Limits& limits = reply.limits();
  ServerInfo info{.version = reply.version(),
                  .limits = {.max_request_bytes = limits.max_request_bytes(),
                             .max_result_bytes = limits.max_result_bytes(),
                             .max_pending_bytes = limits.max_pending_bytes(),
                             .max_rank = limits.max_rank(),
                             .max_bins = limits.max_bins(),
                             .max_weighted_bins = limits.max_weighted_bins(),
                             .max_channels = limits.max_channels()},
                  .histogram_dtypes = KnownDtypes(reply.dtypes())};
  for (const v1::DeviceInfo& device : reply.devices()) {
    info.devices.push_back({.name = device.name(),
                            .description = device.description(),
                            .memory_bytes = device.memory_bytes(),
                            .streams = device.streams()});
  }
  for (const v1::OperatorInfo& entry : reply.operators()) {
    if (entry.op() == v1::OPERATOR_UNSPECIFIED || !v1::Operator_IsValid(entry.op())) continue;
    OperatorInfo op{.op = static_cast<Operator>(entry.op())};
    for (const v1::TypeRule& rule : entry.types()) {
      if (!IsKnownDtype(rule.input()) || !IsKnownDtype(rule.default_output())) continue;
      op.types.push_back({.input = static_cast<Dtype>(rule.input()),
                          .default_output = static_cast<Dtype>(rule.default_output()),
                          .outputs = KnownDtypes(rule.outputs())});
    }
    info.operators.push_back(std::move(op));
  }
  return info;
}

}  // namespace

absl::StatusOr<ScanExchange> EncodeScan(Operator op, const TensorView& input,
                                        const ScanOptions& options) {
  ScanExchange exchange;
  v1::ScanRequest& request = exchange.request;
  request.set_op(static_cast<v1::Operator>(op));
  request.set_axis(options.axis);
  request.set_exclusive(options.exclusive);
  request.set_reverse(options.reverse);
  request.set_include_initial(options.include_initial);
  request.set_totals(static_cast<v1::Totals>(options.totals));
  request.set_skip_nan(options.skip_nan);
  request.set_wrap(options.wrap);
  request.set_indices(options.indices);
  request.set_device(static_cast<v1::Device>(options.device));
  if (options.dtype) request.set_dtype(static_cast<v1::Dtype>(*options.dtype));
  if (const auto* a = std::get_if<double>(&options.coefficient)) request.set_coefficient(*a);

  OperandEncoder operands;
  RETURN_IF_ERROR(operands.Encode("input", input, request.mutable_input()));
  if (const std::optional<TensorView> init = InitView(options)) {
    RETURN_IF_ERROR(operands.Encode("init", *init, request.mutable_init()));
  }
  if (options.offsets) {
    RETURN_IF_ERROR(operands.Encode("offsets", *options.offsets, request.mutable_offsets()));
  }
  if (const auto* a = std::get_if<TensorView>(&options.coefficient)) {
    RETURN_IF_ERROR(operands.Encode("coefficient", *a, request.mutable_coefficients()));
  }
  exchange.decode = std::bind_front(DecodeScan, ExpectScan(input.shape(), options));
  return exchange;
}

absl::StatusOr<HistogramExchange> EncodeHistogram(const TensorView& input,
                                                  const HistogramOptions& options) {
  HistogramExchange exchange;
  v1::HistogramRequest& request = exchange.request;
  request.set_half_open(options.half_open);
  request.set_absolute(options.absolute);
  request.set_per_row(options.per_row);
  request.set_device(static_cast<v1::Device>(options.device));

  OperandEncoder operands;
  RETURN_IF_ERROR(operands.Encode("input", input, request.mutable_input()));
  RETURN_IF_ERROR(operands.EncodeBins(options.bins, request.mutable_bins()));
  for (const Channel& channel : options.channels) {
    v1::Channel* message = request.add_channels();
    message->set_index(channel.index);
    if (channel.bins) RETURN_IF_ERROR(operands.EncodeBins(*channel.bins, message->mutable_bins()));
  }
  if (options.weights) {
    RETURN_IF_ERROR(operands.Encode("weights", *options.weights, request.mutable_weights()));
  }
  exchange.decode = std::bind_front(DecodeHistograms, ExpectHistograms(input.shape(), options));
  return exchange;
}

absl::StatusOr<InfoExchange> EncodeInfo() { return InfoExchange{.decode = DecodeInfo}; }

}  // namespace upsweep::internal
