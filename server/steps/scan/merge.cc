#include <string>
#include <utility>
#include <vector>

#include "server/job/builder.h"
#include "server/steps/scan/step.h"

namespace upsweep::server {
namespace {

TensorId AddList(JobBuilder& builder, DType dtype, std::string elements) {
  const int64_t count = std::ssize(elements) / SizeOf(dtype);
  return builder.tensors().AddInline(
      {.dtype = dtype, .shape = {count}, .owned = std::move(elements)});
}

std::string MergedOffsets(std::span<Job* const> jobs) {
  std::vector<int64_t> merged = {0};
  for (const Job* job : jobs) {
    const auto& step = job->steps.front().As<ScanStep>();
    for (int64_t row = 0; row < step.shapes.outer; ++row) {
      const int64_t start = merged.back();
      if (!step.offsets) {
        merged.push_back(start + step.shapes.length);
        continue;
      }
      for (const int64_t end : job->tensors[*step.offsets].As<int64_t>().subspan(1)) {
        merged.push_back(start + end);
      }
    }
  }
  return {reinterpret_cast<const char*>(merged.data()), merged.size() * sizeof(int64_t)};
}

std::string MergedInits(std::span<Job* const> jobs) {
  std::string merged;
  for (const Job* job : jobs) {
    const auto& step = job->steps.front().As<ScanStep>();
    const JobTensor& init = job->tensors[*step.init];
    for (int64_t i = 0; i < step.shapes.lines; i += init.size()) merged += init.data();
  }
  return merged;
}

}  // namespace

std::optional<OptionsKey> ScanStep::MergeKey(const Job& job) const {
  if (shapes.inner != 1 || coefficients || form || job.elements == 0) return std::nullopt;
  // This does not compile while an option is missing. The axis is last in every merged scan.
  const auto& [axis, exclusive, reverse, include_initial, skip_nan, wrap, coefficient, alpha,
               adjust, lagged] = options;
  return MakeKey(op, job.tensors[input].dtype, dtype, exclusive, reverse, include_initial, skip_nan,
                 wrap, coefficient.value_or(0), alpha.value_or(0), adjust, lagged, init.has_value(),
                 output.has_value(), indices.has_value(), totals.has_value());
}

absl::Status ScanStep::Merge(std::span<Job* const> jobs, JobBuilder& builder) const {
  const Job& first = *jobs.front();
  const auto wanted = [](std::optional<TensorId> id) {
    return id ? std::optional(Destination()) : std::nullopt;
  };
  ScanSpec spec{.op = op,
                .options = options,
                .input = AddList(builder, first.tensors[input].dtype, MergedInputs(jobs)),
                .offsets = AddList(builder, DType::kI64, MergedOffsets(jobs)),
                .dtype = dtype,
                .output = wanted(output),
                .indices = wanted(indices),
                .totals = wanted(totals)};
  spec.options.axis = 0;
  if (init) spec.init = AddList(builder, first.tensors[*init].dtype, MergedInits(jobs));
  return builder.Add(spec);
}

}  // namespace upsweep::server
