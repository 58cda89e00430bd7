#include "server/rpc/encode.h"

#include <algorithm>
#include <limits>

#include "server/rpc/kinds.h"
#include "server/rpc/tensors.h"
#include "upsweep/kernels/order.h"

namespace upsweep::server {
namespace {

void DescribeFeed(const Job& job, const Step& step, v1::Opened& opened) {
  std::vector<const JobTensor*> inputs;
  for (const Port& port : step.ports.sources) {
    if (port.tensor && job.tensors[*port.tensor].is(Place::kStreamed))
      inputs.push_back(&job.tensors[*port.tensor]);
  }
  if (inputs.empty()) return;
  const int64_t units = std::ranges::min(inputs, {}, &JobTensor::size)->size();
  v1::Feed& feed = *opened.add_feeds();
  feed.set_repeats(inputs.front()->repeats);
  for (const JobTensor* tensor : inputs) {
    v1::Feed::Input& input = *feed.add_inputs();
    input.set_operand(tensor->at.operand);
    input.set_unit_bytes(units > 0 ? tensor->bytes() / units : SizeOf(tensor->dtype));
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

v1::RunResponse Encode(Job& job, const Outcome& outcome, const std::string& replica,
                       uint64_t request_id) {
  v1::RunResponse response;
  Encoder encoder(job, replica);
  for (const Step& step : job.steps) {
    if (step.asked_for) KindOf(*step.kind).Encode(*step.kind, encoder, *response.add_steps());
  }
  v1::Execution& execution = *response.mutable_execution();
  execution.set_device(outcome.device);
  execution.set_batch_size(outcome.batch_size);
  execution.set_queue_seconds(outcome.queue_seconds);
  execution.set_run_seconds(outcome.run_seconds);
  execution.set_upload_seconds(outcome.stages.upload);
  execution.set_kernel_seconds(outcome.stages.kernel);
  execution.set_download_seconds(outcome.stages.download);
  execution.set_request_id(request_id);
  return response;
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
    if (!tensor.is(Place::kStreamed)) continue;
    if (tensor.reversed) opened.add_reversed(tensor.at.operand);
    if (!tensor.is_result) continue;
    v1::Tensor& result = *opened.add_results();
    EncodeType(tensor, result);
    if (tensor.open_ended || tensor.counted_by)
      result.set_shape(static_cast<int>(tensor.counted_axis), -1);
  }
  int64_t elements = std::numeric_limits<int64_t>::max();
  for (const Step& step : job.steps) {
    if (step.has_streamed) elements = std::min(elements, step.window_elements);
    DescribeFeed(job, step, opened);
  }
  opened.set_chunk_elements(elements);
  return opened;
}

v1::InfoResponse Describe(const std::vector<DeviceInfo>& devices, const Limits& limits) {
  v1::InfoResponse info;
  info.set_version(UPSWEEP_VERSION);
  info.set_numerics_version(kernels::kNumericsVersion);
  for (const DeviceInfo& device : devices) {
    v1::DeviceInfo& encoded = *info.add_devices();
    encoded.set_name(device.name);
    encoded.set_description(device.description);
    encoded.set_memory_bytes(device.memory_bytes);
    encoded.set_streams(device.lanes.size());
    encoded.set_max_resident_bytes(device.max_resident_bytes);
  }
  DescribeLimits(limits, *info.mutable_limits());
  for (const WireKind* kind : AllKinds()) {
    info.add_kinds(kind->name());
    kind->Describe(info);
  }
  for (const DType dtype : kernels::kAllDTypes) info.add_dtypes(ToWire(dtype));
  for (const v1::Place place :
       {v1::PLACE_INLINE, v1::PLACE_STREAMED, v1::PLACE_RESIDENT, v1::PLACE_STEP}) {
    info.add_places(place);
  }
  return info;
}

}  // namespace upsweep::server
