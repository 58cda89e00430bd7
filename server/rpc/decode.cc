#include "server/rpc/decode.h"

#include <google/protobuf/unknown_field_set.h>

#include <optional>
#include <string>
#include <utility>

#include "server/job_builder.h"
#include "server/rpc/tensors.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

using kernels::Invalid;

// The longest that a listed number is on the wire.
constexpr int64_t kListedNumberBytes = 10;

absl::StatusOr<std::optional<TensorId>> DecodeOptional(const std::string& field, bool present,
                                                       const v1::Tensor& tensor,
                                                       JobBuilder& builder) {
  if (!present) return std::nullopt;
  UPSWEEP_ASSIGN_OR_RETURN(const TensorId id, DecodeTensor(field, tensor, builder));
  return id;
}

absl::Status CheckInline(const char* field, const v1::Destination& destination) {
  if (destination.place_case() == v1::Destination::PLACE_NOT_SET) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat(field, ": this server returns results only inline"));
}

// Ignoring a newer client's option would answer another question than the one it asked.
absl::Status CheckAllKnown(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const auto& unknown = reflection.GetUnknownFields(message);
  if (!unknown.empty()) {
    return absl::UnimplementedError(absl::StrCat("field number ", unknown.field(0).number(), " of ",
                                                 message.GetTypeName(),
                                                 " is unknown to this server"));
  }
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  for (int number = 0; number < type.field_count(); ++number) {
    const google::protobuf::FieldDescriptor* field = type.field(number);
    if (field->message_type() == nullptr) continue;
    if (field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        UPSWEEP_RETURN_IF_ERROR(CheckAllKnown(reflection.GetRepeatedMessage(message, field, i)));
      }
    } else if (reflection.HasField(message, field)) {
      UPSWEEP_RETURN_IF_ERROR(CheckAllKnown(reflection.GetMessage(message, field)));
    }
  }
  return absl::OkStatus();
}

template <class Request>
absl::StatusOr<TensorId> DecodeInput(const Request& request, JobBuilder& builder) {
  UPSWEEP_RETURN_IF_ERROR(CheckAllKnown(request));
  if (!request.has_input()) return Invalid("input: it is required");
  return DecodeTensor("input", request.input(), builder);
}

template <class Request>
absl::StatusOr<Job> Build(const Request& request, JobBuilder& builder) {
  if (IsList(request.input())) {
    for (const JobTensor& tensor : builder.job().tensors) {
      if (tensor.role != JobTensor::Role::kResult) continue;
      UPSWEEP_RETURN_IF_ERROR(builder.Charge(kernels::Int128{tensor.size()} * kListedNumberBytes));
    }
  }
  switch (request.device()) {
    case v1::DEVICE_UNSPECIFIED:
      return std::move(builder).Build(DeviceChoice::kAuto);
    case v1::DEVICE_CPU:
      return std::move(builder).Build(DeviceChoice::kCpu);
    case v1::DEVICE_GPU:
      return std::move(builder).Build(DeviceChoice::kGpu);
    default:
      return Invalid("device: ", int{request.device()}, " is no device");
  }
}

absl::StatusOr<BinsSpec> DecodeBins(const v1::Bins& bins, JobBuilder& builder) {
  BinsSpec spec;
  if (bins.has_even()) {
    const v1::EvenBins& even = bins.even();
    spec.bins = kernels::Bins::Even(even.count());
    if (even.has_range()) spec.bins.range = {even.range().low(), even.range().high()};
  } else if (bins.kind_case() == v1::Bins::kUnit) {
    spec.bins = kernels::Bins::Unit(bins.unit());
  }
  UPSWEEP_ASSIGN_OR_RETURN(spec.edges,
                           DecodeOptional("edges", bins.has_edges(), bins.edges(), builder));
  return spec;
}

}  // namespace

absl::StatusOr<Job> Decode(const v1::ScanRequest& request, const Limits& limits) {
  JobBuilder builder(limits.max_result_bytes);
  if (!v1::Totals_IsValid(request.totals())) {
    return Invalid("totals: ", int{request.totals()}, " is no choice");
  }
  ScanSpec spec{.options = {.axis = request.has_axis() ? request.axis() : -1,
                            .exclusive = request.exclusive(),
                            .reverse = request.reverse(),
                            .include_initial = request.include_initial(),
                            .skip_nan = request.skip_nan(),
                            .wrap = request.wrap()},
                .output = request.totals() != v1::TOTALS_ONLY,
                .indices = request.indices(),
                .totals = request.totals() != v1::TOTALS_UNSPECIFIED};
  UPSWEEP_ASSIGN_OR_RETURN(spec.op, DecodeOperator(request.op()));
  UPSWEEP_ASSIGN_OR_RETURN(spec.input, DecodeInput(request, builder));
  if (request.dtype() != v1::DTYPE_UNSPECIFIED) {
    UPSWEEP_ASSIGN_OR_RETURN(spec.dtype, DecodeDType("dtype", request.dtype()));
  }
  if (request.factor_case() == v1::ScanRequest::kCoefficient) {
    spec.options.coefficient = request.coefficient();
  }
  UPSWEEP_ASSIGN_OR_RETURN(
      spec.coefficients,
      DecodeOptional("coefficients", request.has_coefficients(), request.coefficients(), builder));
  UPSWEEP_ASSIGN_OR_RETURN(spec.init,
                           DecodeOptional("init", request.has_init(), request.init(), builder));
  UPSWEEP_ASSIGN_OR_RETURN(
      spec.offsets, DecodeOptional("offsets", request.has_offsets(), request.offsets(), builder));
  UPSWEEP_RETURN_IF_ERROR(CheckInline("output_to", request.output_to()));
  UPSWEEP_RETURN_IF_ERROR(CheckInline("indices_to", request.indices_to()));
  UPSWEEP_RETURN_IF_ERROR(CheckInline("totals_to", request.totals_to()));
  UPSWEEP_RETURN_IF_ERROR(builder.AddScan(spec));
  return Build(request, builder);
}

absl::StatusOr<Job> Decode(const v1::HistogramRequest& request, const Limits& limits) {
  JobBuilder builder(limits.max_result_bytes);
  if (request.channels_size() > kMaxChannels) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "channels: there are ", request.channels_size(), ", but max_channels is ", kMaxChannels));
  }
  HistogramSpec spec{.options = {.half_open = request.half_open(),
                                 .absolute = request.absolute(),
                                 .per_row = request.per_row()}};
  UPSWEEP_ASSIGN_OR_RETURN(spec.input, DecodeInput(request, builder));
  UPSWEEP_ASSIGN_OR_RETURN(
      spec.weights, DecodeOptional("weights", request.has_weights(), request.weights(), builder));
  UPSWEEP_ASSIGN_OR_RETURN(const BinsSpec common, DecodeBins(request.bins(), builder));
  if (request.channels().empty()) spec.targets.push_back(common);
  for (const v1::Channel& channel : request.channels()) {
    BinsSpec& target = spec.targets.emplace_back(common);
    if (channel.bins().kind_case() != v1::Bins::KIND_NOT_SET) {
      UPSWEEP_ASSIGN_OR_RETURN(target, DecodeBins(channel.bins(), builder));
    }
    target.channel = channel.index();
  }
  UPSWEEP_RETURN_IF_ERROR(CheckInline("counts_to", request.counts_to()));
  UPSWEEP_RETURN_IF_ERROR(builder.AddHistogram(spec));
  return Build(request, builder);
}

}  // namespace upsweep::server
