#include "server/executor.h"

#include <array>
#include <new>
#include <utility>

#include "server/devices/trace.h"
#include "server/refusal.h"
#include "server/steps.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

// Kernels move aligned tensors fastest.
constexpr size_t kAlignment = 256;

// Then others that wait for the lane have it, and a job whose caller gave up ends.
constexpr std::chrono::milliseconds kTurn(10);

constexpr std::array kStepNames = {"scan", "histogram", "copy", "vet"};
static_assert(kStepNames.size() == std::variant_size_v<decltype(Step::action)>);

std::byte* HostAddress(const JobTensor& tensor) {
  return static_cast<std::byte*>(const_cast<void*>(tensor.address()));
}

}  // namespace

absl::Status Execution::PlaceTensors(const Lane& lane, const kernels::Environment& environment) {
  const TraceRange range("upload");
  // One block holds the inline inputs, so that they go up together, and then the results.
  std::vector<size_t> offsets(job_.tensors.size());
  std::vector<HostSpan> inputs;
  size_t bytes = 0;
  const auto in_block = [&](const JobTensor& tensor) {
    return tensor.is(Place::kIntermediate) ||
           (tensor.is(Place::kInline) && !lane.shares_host_memory);
  };
  for (const bool results : {false, true}) {
    for (TensorId id = 0; id < offsets.size(); ++id) {
      const JobTensor& tensor = job_.tensors[id];
      if (tensor.is_result != results || !in_block(tensor)) continue;
      offsets[id] = bytes;
      if (!results) inputs.push_back({HostAddress(tensor), bytes, tensor.data().size()});
      bytes += kernels::CeilDiv<size_t>(tensor.bytes(), kAlignment) * kAlignment;
    }
  }
  UPSWEEP_ASSIGN_OR_RETURN(block_, kernels::Buffer::Allocate(bytes, environment));

  addresses_.resize(offsets.size());
  for (TensorId id = 0; id < offsets.size(); ++id) {
    JobTensor& tensor = job_.tensors[id];
    if (tensor.is(Place::kInline) && tensor.is_result) tensor.owned.resize(tensor.bytes());
    if (tensor.at.lease) {
      ResidentTensor& resident = tensor.at.resident();
      UPSWEEP_ASSIGN_OR_RETURN(resident.memory,
                               kernels::Buffer::Allocate(resident.bytes, environment));
      resident.data = resident.memory.data();
    }
    if (in_block(tensor)) {
      addresses_[id] = block_.data() + offsets[id];
    } else if (tensor.is(Place::kInline)) {
      addresses_[id] = HostAddress(tensor);
    } else if (tensor.is(Place::kAlias)) {
      addresses_[id] = addresses_[tensor.at.original];
    } else if (!tensor.is(Place::kStreamed)) {
      addresses_[id] = tensor.at.storage->data + tensor.at.offset * SizeOf(tensor.dtype);
    }
  }
  placed_ = true;
  return lane.streams[0]->Upload(inputs, block_.data());
}

absl::Status Execution::DownloadResults(const Step& step, const Lane& lane) {
  const TraceRange range("download");
  std::vector<HostSpan> results;
  for (; next_result_ < step.tensors_end; ++next_result_) {
    const JobTensor& tensor = job_.tensors[next_result_];
    if (!tensor.is(Place::kInline) || !tensor.is_result || lane.shares_host_memory) continue;
    const size_t offset = static_cast<std::byte*>(addresses_[next_result_]) - block_.data();
    // Download would bring a large intermediate along if it lay between two results.
    if (!results.empty() &&
        offset > results.back().offset + results.back().bytes + 16 * kAlignment) {
      UPSWEEP_RETURN_IF_ERROR(lane.streams[0]->Download(std::exchange(results, {}), block_.data()));
    }
    results.push_back({HostAddress(tensor), offset, tensor.owned.size()});
  }
  return lane.streams[0]->Download(results, block_.data());
}

absl::StatusOr<Progress> Execution::RunStep(Step& step, const Lane& lane, Clock::time_point until) {
  DeviceStream& stream = *lane.streams[0];
  UPSWEEP_ASSIGN_OR_RETURN(const kernels::Environment environment, stream.Enter());
  if (step.streams || (step.piece_elements > 0 && !lane.shares_host_memory)) {
    if (!placed_) UPSWEEP_RETURN_IF_ERROR(PlaceTensors(lane, environment));
    if (pipeline_ == nullptr) {
      UPSWEEP_ASSIGN_OR_RETURN(pipeline_, Pipeline::Open({job_, addresses_}, step, lane));
    }
    UPSWEEP_ASSIGN_OR_RETURN(const Progress progress, pipeline_->Turn(lane, until, stages_));
    if (progress != Progress::kDone) return progress;
    pipeline_.reset();
    UPSWEEP_RETURN_IF_ERROR(DownloadResults(step, lane));
    // The pipeline has looked for overflow itself, piece by piece.
    if (!std::holds_alternative<ScanStep>(step.action))
      UPSWEEP_RETURN_IF_ERROR(FaultOf(job_, step));
    return Progress::kDone;
  }
  UPSWEEP_RETURN_IF_ERROR(stream.Record(Mark::kStarted));
  if (!placed_) UPSWEEP_RETURN_IF_ERROR(PlaceTensors(lane, environment));
  UPSWEEP_RETURN_IF_ERROR(stream.Record(Mark::kUploaded));
  UPSWEEP_RETURN_IF_ERROR(LaunchStep({job_, addresses_}, step, stream, environment));
  UPSWEEP_RETURN_IF_ERROR(stream.Record(Mark::kComputed));
  UPSWEEP_RETURN_IF_ERROR(DownloadResults(step, lane));
  UPSWEEP_RETURN_IF_ERROR(stream.Record(Mark::kDownloaded));
  UPSWEEP_RETURN_IF_ERROR(stream.Wait());
  stages_ += stream.Times();
  UPSWEEP_RETURN_IF_ERROR(FaultOf(job_, step));
  return Progress::kDone;
}

absl::StatusOr<Progress> Execution::RunSteps(const Lane& lane) {
  const Clock::time_point until = Clock::now() + kTurn;
  try {
    while (true) {
      Step& step = job_.steps[next_step_];
      const TraceRange range(kStepNames[step.action.index()]);
      const absl::StatusOr<Progress> progress = RunStep(step, lane, until);
      if (!progress.ok())
        return Prefixed(job_.steps.back().number > 0 ? StepPrefix(step.number) : "",
                        progress.status());
      if (*progress != Progress::kDone || ++next_step_ == job_.steps.size()) return *progress;
      if (Clock::now() > until) return Progress::kYielded;
    }
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of host memory");
  }
}

absl::StatusOr<Progress> Execution::Turn(const Lane& lane) {
  absl::StatusOr<Progress> progress = RunSteps(lane);
  if (progress.ok()) return progress;
  // Copies may still be under way, to memory that is about to be given back. Waiting for them also
  // tells a dead device from one that only refused a call.
  absl::Status health;
  for (DeviceStream* stream : lane.streams) health.Update(stream->Wait());
  UPSWEEP_RETURN_IF_ERROR(health);
  if (absl::IsUnavailable(progress.status()))
    return absl::InternalError(progress.status().message());
  return placed_ ? Unrepeatable(progress.status()) : progress.status();
}

absl::StatusOr<StageSeconds> Execute(Job& job, const Lane& lane) {
  Execution execution(job);
  Progress progress = Progress::kYielded;
  while (progress != Progress::kDone) {
    UPSWEEP_ASSIGN_OR_RETURN(progress, execution.Turn(lane));
  }
  return execution.stages();
}

}  // namespace upsweep::server
