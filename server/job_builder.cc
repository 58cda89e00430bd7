#include "server/job_builder.h"

#include <algorithm>
#include <cstddef>
#include <set>

#include "absl/strings/str_format.h"
#include "server/numbers.h"
#include "server/steps.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {

using kernels::Invalid;

absl::Status JobBuilder::Charge(kernels::Int128 bytes) {
  if (charged_ + bytes > max_result_bytes_) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "results and scratch memory need at least %.0f bytes, but max_result_bytes is %d; "
        "retrying will not help",
        static_cast<double>(charged_ + bytes), max_result_bytes_));
  }
  charged_ += static_cast<int64_t>(bytes);
  return absl::OkStatus();
}

TensorId JobBuilder::AddInput(JobTensor tensor) {
  job_.bytes += tensor.bytes();
  job_.tensors.push_back(std::move(tensor));
  return job_.tensors.size() - 1;
}

absl::StatusOr<TensorId> JobBuilder::AddResult(DType dtype, const Shape& shape) {
  job_.tensors.push_back({dtype, shape, JobTensor::Role::kResult});
  UPSWEEP_RETURN_IF_ERROR(Charge(job_.tensors.back().bytes()));
  return job_.tensors.size() - 1;
}

absl::Status JobBuilder::Convert(const std::string& field, TensorId id, DType dtype, bool exact) {
  JobTensor& tensor = job_.tensors[id];
  if (tensor.dtype == dtype) return absl::OkStatus();
  UPSWEEP_RETURN_IF_ERROR(Charge(tensor.size() * SizeOf(dtype)));
  UPSWEEP_ASSIGN_OR_RETURN(
      tensor.owned,
      ConvertElements(field, {tensor.address(), tensor.dtype, tensor.shape}, dtype, exact));
  tensor.borrowed = {};
  tensor.dtype = dtype;
  return absl::OkStatus();
}

absl::Status JobBuilder::ConvertList(const std::string& field, TensorId id, DType dtype) {
  const Shape& shape = job_.tensors[id].shape;
  if (shape.size() != 1) {
    return Invalid(field, ": shape ", kernels::ToString(shape), " should have one axis");
  }
  return Convert(field, id, dtype, /*exact=*/true);
}

absl::Status JobBuilder::AddScan(const ScanSpec& spec) {
  const DType input = job_.tensors[spec.input].dtype;
  const DType dtype = spec.dtype.value_or(DefaultOutputType(spec.op, input));
  UPSWEEP_RETURN_IF_ERROR(CheckOutputType(spec.op, input, dtype));
  ScanStep step{.op = spec.op,
                .options = spec.options,
                .dtype = dtype,
                .input = spec.input,
                .coefficients = spec.coefficients,
                .init = spec.init,
                .offsets = spec.offsets};
  UPSWEEP_ASSIGN_OR_RETURN(step.shapes,
                           ShapesOf(job_.tensors[spec.input].shape, spec.options,
                                    spec.offsets ? job_.tensors[*spec.offsets].size() : 0));

  if (spec.output) {
    UPSWEEP_ASSIGN_OR_RETURN(step.output, AddResult(dtype, step.shapes.output));
  }
  if (spec.indices) {
    UPSWEEP_ASSIGN_OR_RETURN(step.indices, AddResult(DType::kI64, step.shapes.output));
  }
  if (spec.totals) {
    UPSWEEP_ASSIGN_OR_RETURN(step.totals, AddResult(dtype, step.shapes.totals));
  }
  if (!IsFloat(dtype) && !spec.options.wrap) {
    UPSWEEP_ASSIGN_OR_RETURN(step.overflow, AddResult(DType::kU64, {}));
  }
  UPSWEEP_RETURN_IF_ERROR(Charge(ScanScratchBytes(step.shapes)));

  if (spec.offsets) {
    // Empty segments take time but no memory, so lines that outnumber the elements are charged.
    const int64_t elements = job_.tensors[spec.input].size();
    if (elements > 0 && step.shapes.lines > elements) {
      UPSWEEP_RETURN_IF_ERROR(Charge(kernels::Int128{step.shapes.lines - elements} * 128));
    }
    UPSWEEP_RETURN_IF_ERROR(ConvertList("offsets", *spec.offsets, DType::kI64));
    UPSWEEP_RETURN_IF_ERROR(
        kernels::CheckOffsets(job_.tensors[*spec.offsets].As<int64_t>(), step.shapes.length));
  }
  if (spec.init) {
    UPSWEEP_RETURN_IF_ERROR(
        Convert("init", *spec.init, AccumulatorType(spec.op, input, dtype), /*exact=*/false));
  }
  UPSWEEP_RETURN_IF_ERROR(CheckStep(job_, step));
  job_.steps.emplace_back(std::move(step));
  return absl::OkStatus();
}

absl::StatusOr<HistogramTarget> JobBuilder::AddTarget(const HistogramSpec& spec,
                                                      const BinsSpec& bins) {
  HistogramTarget target{.channel = bins.channel, .bins = bins.bins, .given_edges = bins.edges};
  if (bins.edges) {
    UPSWEEP_RETURN_IF_ERROR(ConvertList("edges", *bins.edges, DType::kF64));
    const auto edges = job_.tensors[*bins.edges].As<double>();
    UPSWEEP_RETURN_IF_ERROR(kernels::CheckEdges(edges));
    target.bins = {kernels::Bins::Kind::kEdges, std::ssize(edges) - 1};
  }
  kernels::HistogramOperands operands{.input = {.shape = job_.tensors[spec.input].shape}};
  if (spec.weights) operands.weights = {.shape = job_.tensors[*spec.weights].shape};
  UPSWEEP_ASSIGN_OR_RETURN(const kernels::HistogramShapes shapes,
                           ShapesOf(spec.options, operands, {target.channel, target.bins}));

  UPSWEEP_ASSIGN_OR_RETURN(target.edges, AddResult(DType::kF64, shapes.edges));
  UPSWEEP_ASSIGN_OR_RETURN(target.counts, AddResult(DType::kI64, shapes.counts));
  UPSWEEP_ASSIGN_OR_RETURN(target.outliers, AddResult(DType::kI64, shapes.outliers));
  UPSWEEP_ASSIGN_OR_RETURN(target.collapse, AddResult(DType::kU64, {}));
  if (spec.weights) {
    UPSWEEP_ASSIGN_OR_RETURN(target.weight_sums, AddResult(DType::kF64, shapes.counts));
  }
  UPSWEEP_RETURN_IF_ERROR(Charge(shapes.scratch_bytes));
  return target;
}

absl::Status JobBuilder::AddHistogram(const HistogramSpec& spec) {
  HistogramStep step{.options = spec.options, .input = spec.input, .weights = spec.weights};
  std::set<int64_t> channels;
  for (const BinsSpec& bins : spec.targets) {
    if (bins.channel && !channels.insert(*bins.channel).second) {
      return Invalid("channels: channel ", *bins.channel, " is listed twice");
    }
    UPSWEEP_ASSIGN_OR_RETURN(step.targets.emplace_back(), AddTarget(spec, bins));
  }
  job_.steps.emplace_back(std::move(step));
  return absl::OkStatus();
}

Job JobBuilder::Build(DeviceChoice device) && {
  job_.device = device;
  job_.bytes += charged_;
  return std::move(job_);
}

}  // namespace upsweep::server
