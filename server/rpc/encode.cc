#include "server/rpc/encode.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "server/rpc/tensors.h"
#include "upsweep/kernels/math/convert.h"

namespace upsweep::server {
namespace {

template <class Value, class List>
void FillList(const JobTensor& tensor, List& list) {
  list.Reserve(static_cast<int>(tensor.size()));
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    list.AddAlreadyReserved(kernels::LoadAs<Value>(tensor.address(), tensor.dtype, i));
  }
}

void EncodeType(const JobTensor& tensor, v1::Tensor& encoded) {
  encoded.set_dtype(ToWire(tensor.dtype));
  encoded.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  if (tensor.is(Place::kStreamed)) encoded.mutable_streamed()->set_operand(tensor.at.operand);
}

class Encoder {
 public:
  Encoder(Job& job, const ReplyStyle& style) : job_(job), style_(style) {}

  void Encode(const Step& step, v1::ScanResponse& response) {
    const auto& scan = std::get<ScanStep>(step.action);
    if (scan.output) Encode(*scan.output, *response.mutable_output());
    if (scan.indices) Encode(*scan.indices, *response.mutable_indices());
    if (scan.totals) Encode(*scan.totals, *response.mutable_totals());
  }

  void Encode(const Step& step, v1::HistogramResponse& response) {
    for (const HistogramTarget& target : std::get<HistogramStep>(step.action).targets) {
      v1::Histogram& histogram = *response.add_histograms();
      Encode(target.edges, *histogram.mutable_edges());
      Encode(target.counts, *histogram.mutable_counts());
      if (target.weight_sums) Encode(*target.weight_sums, *histogram.mutable_weight_sums());
      const JobTensor& outliers = job_.tensors[target.outliers];
      EncodeOutliers(outliers, 0, *histogram.mutable_below());
      EncodeOutliers(outliers, 1, *histogram.mutable_above());
      EncodeOutliers(outliers, 2, *histogram.mutable_nan());
    }
  }

  void Encode(const Step& step, v1::RunResponse& response) {
    v1::StepResponse& encoded = *response.add_steps();
    if (const auto* copy = std::get_if<CopyStep>(&step.action))
      return Encode(copy->output, *encoded.mutable_copy());
    if (std::holds_alternative<ScanStep>(step.action)) return Encode(step, *encoded.mutable_scan());
    Encode(step, *encoded.mutable_histogram());
  }

 private:
  void Encode(TensorId id, v1::Tensor& encoded) {
    Encode(job_.tensors[job_.tensors[id].delivered_as.value_or(id)], encoded);
  }

  void Encode(JobTensor& tensor, v1::Tensor& encoded) const {
    EncodeType(tensor, encoded);
    if (tensor.at.lease) {
      encoded.mutable_resident()->set_handle(std::move(tensor.owned));
      encoded.mutable_resident()->set_replica(style_.replica);
      encoded.mutable_resident()->set_lease_seconds(Seconds(*tensor.at.lease));
    }
    if (!tensor.is(Place::kInline)) return;
    if (!style_.as_lists) {
      encoded.set_data(std::move(tensor.owned));
    } else if (IsFloat(tensor.dtype)) {
      FillList<double>(tensor, *encoded.mutable_values());
    } else if (tensor.dtype == DType::kU64) {
      FillList<uint64_t>(tensor, *encoded.mutable_unsigned_integers());
    } else {
      FillList<int64_t>(tensor, *encoded.mutable_integers());
    }
  }

  // One of the three counts that each row has.
  void EncodeOutliers(const JobTensor& outliers, int which, v1::Tensor& encoded) const {
    JobTensor counts{DType::kI64, Shape(outliers.shape.begin(), outliers.shape.end() - 1)};
    counts.owned.reserve(counts.bytes());
    for (int64_t row = 0, rows = counts.size(); row < rows; ++row) {
      counts.owned += outliers.data().substr((3 * row + which) * sizeof(int64_t), sizeof(int64_t));
    }
    Encode(counts, encoded);
  }

  Job& job_;
  const ReplyStyle& style_;
};

template <class Response>
void EncodeJob(Job& job, const Outcome& outcome, const ReplyStyle& style, Response& response) {
  for (const Step& step : job.steps) {
    if (step.asked_for) Encoder(job, style).Encode(step, response);
  }
  v1::Execution& execution = *response.mutable_execution();
  execution.set_device(outcome.device);
  execution.set_batch_size(outcome.batch_size);
  execution.set_queue_seconds(outcome.queue_seconds);
  execution.set_run_seconds(outcome.run_seconds);
  execution.set_upload_seconds(outcome.stages.upload);
  execution.set_kernel_seconds(outcome.stages.kernel);
  execution.set_download_seconds(outcome.stages.download);
  execution.set_request_id(style.request_id);
}

void DescribeOperator(kernels::Operator op, v1::OperatorInfo& info) {
  info.set_op(ToWire(op));
  for (const DType input : kernels::kAllDTypes) {
    v1::TypeRule& rule = *info.add_types();
    rule.set_input(ToWire(input));
    rule.set_default_output(ToWire(DefaultOutputType(op, input)));
    for (const DType output : kernels::kAllDTypes) {
      if (CheckOutputType(op, input, output).ok()) rule.add_outputs(ToWire(output));
    }
  }
}

void DescribeLimits(const Limits& limits, v1::Limits& stated) {
  stated.set_max_request_bytes(limits.max_request_bytes);
  stated.set_max_result_bytes(limits.max_result_bytes);
  stated.set_max_pending_bytes(limits.max_pending_bytes);
  stated.set_max_rank(limits.max_rank);
  stated.set_max_bins(limits.max_bins);
  stated.set_max_weighted_bins(std::min(limits.max_bins, kernels::kMaxWeightedBins));
  stated.set_max_channels(limits.max_channels);
  stated.set_max_segments(limits.max_segments);
  stated.set_max_steps(limits.max_steps);
  stated.set_max_calls(limits.max_calls);
  stated.set_max_streams(limits.max_streams);
  stated.set_max_pinned_bytes(limits.max_pinned_bytes);
  stated.set_max_shared_bytes(limits.max_shared_bytes);
  stated.set_max_regions(limits.max_regions);
  stated.set_identity_share(limits.identity_share);
  stated.set_max_lease_seconds(Seconds(limits.max_lease));
}

}  // namespace

void Encode(Job& job, const Outcome& outcome, const ReplyStyle& style, v1::ScanResponse& response) {
  EncodeJob(job, outcome, style, response);
}

void Encode(Job& job, const Outcome& outcome, const ReplyStyle& style,
            v1::HistogramResponse& response) {
  EncodeJob(job, outcome, style, response);
}

void Encode(Job& job, const Outcome& outcome, const ReplyStyle& style, v1::RunResponse& response) {
  EncodeJob(job, outcome, style, response);
}

Traffic TrafficOf(const Job& job) {
  Traffic traffic;
  for (const JobTensor& tensor : job.tensors) {
    const auto count = [&](Place place, Transport transport) {
      if (tensor.is(place))
        (tensor.is_result ? traffic.out : traffic.in)[static_cast<size_t>(transport)] +=
            tensor.bytes();
    };
    count(Place::kInline, Transport::kInline);
    count(Place::kStreamed, tensor.at.ring.empty() ? Transport::kStreamed : Transport::kShared);
    count(Place::kShared, Transport::kShared);
    count(Place::kResident, Transport::kResident);
  }
  return traffic;
}

v1::Opened DescribeTransfer(const Job& job) {
  v1::Opened opened;
  for (const JobTensor& tensor : job.tensors) {
    if (!tensor.is(Place::kStreamed) || !tensor.is_result) continue;
    v1::Tensor& result = *opened.add_results();
    EncodeType(tensor, result);
    if (tensor.open_ended) result.set_shape(0, -1);
  }
  int64_t elements = std::numeric_limits<int64_t>::max();
  for (const Step& step : job.steps) {
    if (step.streams) elements = std::min(elements, step.window_elements);
  }
  opened.set_chunk_elements(elements);
  return opened;
}

v1::InfoResponse Describe(const std::vector<DeviceInfo>& devices, const Limits& limits) {
  v1::InfoResponse info;
  info.set_version(UPSWEEP_VERSION);
  for (const DeviceInfo& device : devices) {
    v1::DeviceInfo& encoded = *info.add_devices();
    encoded.set_name(device.name);
    encoded.set_description(device.description);
    encoded.set_memory_bytes(device.memory_bytes);
    encoded.set_streams(device.lanes.size());
    encoded.set_max_resident_bytes(device.max_resident_bytes);
  }
  DescribeLimits(limits, *info.mutable_limits());
  for (const kernels::OperatorTraits& traits : kernels::kOperators) {
    DescribeOperator(traits.op, *info.add_operators());
  }
  for (const DType dtype : kernels::kAllDTypes) info.add_dtypes(ToWire(dtype));
  for (const v1::Place place :
       {v1::PLACE_INLINE, v1::PLACE_STREAMED, v1::PLACE_RESIDENT, v1::PLACE_STEP}) {
    info.add_places(place);
  }
  return info;
}

}  // namespace upsweep::server
