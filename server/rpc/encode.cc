#include "server/rpc/encode.h"

#include "server/rpc/tensors.h"

namespace upsweep::server {
namespace {

void EncodeExecution(const Outcome& outcome, v1::Execution& execution) {
  execution.set_device(outcome.device);
  execution.set_batch_size(outcome.batch_size);
  execution.set_queue_seconds(outcome.queue_seconds);
  execution.set_run_seconds(outcome.run_seconds);
}

// One of the three counts that each row has.
void EncodeOutliers(const JobTensor& outliers, int which, bool as_list, v1::Tensor& encoded) {
  JobTensor counts{DType::kI64, Shape(outliers.shape.begin(), outliers.shape.end() - 1)};
  counts.owned.reserve(counts.bytes());
  for (int64_t row = 0, rows = counts.size(); row < rows; ++row) {
    counts.owned += outliers.data().substr((3 * row + which) * sizeof(int64_t), sizeof(int64_t));
  }
  EncodeTensor(counts, as_list, encoded);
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

}  // namespace

void Encode(Job& job, const Outcome& outcome, bool as_lists, v1::ScanResponse& response) {
  const auto& step = std::get<ScanStep>(job.steps.front());
  if (step.output) EncodeTensor(job.tensors[*step.output], as_lists, *response.mutable_output());
  if (step.indices) EncodeTensor(job.tensors[*step.indices], as_lists, *response.mutable_indices());
  if (step.totals) EncodeTensor(job.tensors[*step.totals], as_lists, *response.mutable_totals());
  EncodeExecution(outcome, *response.mutable_execution());
}

void Encode(Job& job, const Outcome& outcome, bool as_lists, v1::HistogramResponse& response) {
  for (const HistogramTarget& target : std::get<HistogramStep>(job.steps.front()).targets) {
    v1::Histogram& histogram = *response.add_histograms();
    EncodeTensor(job.tensors[target.edges], as_lists, *histogram.mutable_edges());
    EncodeTensor(job.tensors[target.counts], as_lists, *histogram.mutable_counts());
    if (target.weight_sums) {
      EncodeTensor(job.tensors[*target.weight_sums], as_lists, *histogram.mutable_weight_sums());
    }
    const JobTensor& outliers = job.tensors[target.outliers];
    EncodeOutliers(outliers, 0, as_lists, *histogram.mutable_below());
    EncodeOutliers(outliers, 1, as_lists, *histogram.mutable_above());
    EncodeOutliers(outliers, 2, as_lists, *histogram.mutable_nan());
  }
  EncodeExecution(outcome, *response.mutable_execution());
}

v1::InfoResponse Describe(const std::vector<DeviceInfo>& devices, const Limits& limits) {
  v1::InfoResponse info;
  info.set_version(UPSWEEP_VERSION);
  for (const DeviceInfo& device : devices) {
    v1::DeviceInfo& encoded = *info.add_devices();
    encoded.set_name(device.name);
    encoded.set_description(device.description);
    encoded.set_memory_bytes(device.memory_bytes);
    encoded.set_streams(device.streams);
  }
  v1::Limits& stated = *info.mutable_limits();
  stated.set_max_request_bytes(limits.max_request_bytes);
  stated.set_max_result_bytes(limits.max_result_bytes);
  stated.set_max_pending_bytes(limits.max_pending_bytes);
  stated.set_max_rank(kernels::kMaxRank);
  stated.set_max_bins(kernels::kMaxBins);
  stated.set_max_weighted_bins(kernels::kMaxWeightedBins);
  stated.set_max_channels(kMaxChannels);
  for (const kernels::OperatorTraits& traits : kernels::kOperators) {
    DescribeOperator(traits.op, *info.add_operators());
  }
  for (const DType dtype : kernels::kAllDTypes) info.add_dtypes(ToWire(dtype));
  info.add_places(v1::PLACE_INLINE);
  return info;
}

}  // namespace upsweep::server
