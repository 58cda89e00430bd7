#include "server/steps.h"

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

// A job's tensors at their addresses.
class Placed {
 public:
  Placed(const Job& job, std::span<void* const> addresses) : job_(job), addresses_(addresses) {}

  kernels::MutableView View(TensorId id) const {
    return {addresses_[id], job_.tensors[id].dtype, job_.tensors[id].shape};
  }
  std::optional<kernels::MutableView> View(std::optional<TensorId> id) const {
    return id ? std::optional(View(*id)) : std::nullopt;
  }
  template <class T>
  T* Pointer(std::optional<TensorId> id) const {
    return id ? static_cast<T*>(addresses_[*id]) : nullptr;
  }

  kernels::ScanOperands Operands(const ScanStep& step) const {
    const size_t offsets = step.offsets ? job_.tensors[*step.offsets].size() : 0;
    return {.input = View(step.input),
            .coefficients = View(step.coefficients),
            .init = View(step.init),
            .offsets = {Pointer<const int64_t>(step.offsets), offsets},
            .output = View(step.output),
            .indices = View(step.indices),
            .totals = View(step.totals),
            .overflow = Pointer<uint64_t>(step.overflow)};
  }

 private:
  const Job& job_;
  std::span<void* const> addresses_;
};

absl::Status Launch(const ScanStep& step, const Placed& placed,
                    const kernels::Environment& environment) {
  return kernels::Scan(step.op, step.options, placed.Operands(step), environment);
}

absl::Status Launch(const HistogramStep& step, const Placed& placed,
                    const kernels::Environment& environment) {
  std::vector<kernels::HistogramTarget> targets;
  targets.reserve(step.targets.size());
  for (const HistogramTarget& target : step.targets) {
    targets.push_back({.channel = target.channel,
                       .bins = target.bins,
                       .edges = placed.Pointer<double>(target.edges),
                       .counts = placed.Pointer<int64_t>(target.counts),
                       .outliers = placed.Pointer<int64_t>(target.outliers),
                       .weight_sums = placed.Pointer<double>(target.weight_sums),
                       .collapse = placed.Pointer<uint64_t>(target.collapse)});
    targets.back().bins.edges = placed.Pointer<const double>(target.given_edges);
  }
  return kernels::Histogram(
      step.options, {placed.View(step.input), placed.View(step.weights), targets}, environment);
}

absl::Status Fault(const Job& job, const ScanStep& step) {
  if (!step.overflow) return absl::OkStatus();
  const std::optional<kernels::Overflow> overflow =
      FindOverflow(job.tensors[*step.overflow].As<uint64_t>()[0], step.shapes);
  if (!overflow) return absl::OkStatus();
  const char* dtype = Name(step.dtype);
  const char* advice = "; ask for a wider dtype, or for wrap";
  if (overflow->position < 0) {
    return absl::OutOfRangeError(
        absl::StrCat("the init of line ", overflow->line, " does not fit ", dtype, advice));
  }
  int64_t length = step.shapes.length;
  if (step.offsets) {
    const auto offsets = job.tensors[*step.offsets].As<int64_t>();
    const int64_t segment = overflow->line / step.shapes.inner % step.shapes.segments;
    length = offsets[segment + 1] - offsets[segment];
  }
  // Like indices, the position is in the input's coordinates.
  const int64_t position =
      step.options.reverse ? length - 1 - overflow->position : overflow->position;
  return absl::OutOfRangeError(absl::StrCat("the ", TraitsOf(step.op).name, " does not fit ", dtype,
                                            " at position ", position, " of line ", overflow->line,
                                            advice));
}

absl::Status Fault(const Job& job, const HistogramStep& step) {
  for (const HistogramTarget& target : step.targets) {
    const std::optional<int64_t> row =
        kernels::FindCollapsedRow(job.tensors[target.collapse].As<uint64_t>()[0]);
    if (!row) continue;
    const auto edges =
        job.tensors[target.edges].As<double>().subspan(*row * (target.bins.count + 1));
    return kernels::Invalid(
        absl::StrFormat("bins: the range [%.17g, %.17g] is too narrow for %d even bins", edges[0],
                        edges[target.bins.count], target.bins.count),
        target.channel ? absl::StrCat(" in channel ", *target.channel) : "",
        step.options.per_row && !target.bins.range ? absl::StrCat(" in row ", *row) : "");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckStep(const Job& job, const ScanStep& step) {
  uint64_t never_read = 0;
  const std::vector<void*> addresses(job.tensors.size(), &never_read);
  return kernels::CheckScan(step.op, step.options, Placed(job, addresses).Operands(step));
}

absl::Status LaunchStep(const Job& job, const Step& step, std::span<void* const> addresses,
                        const kernels::Environment& environment) {
  return std::visit(
      [&](const auto& kind) { return Launch(kind, Placed(job, addresses), environment); }, step);
}

absl::Status FaultOf(const Job& job, const Step& step) {
  return std::visit([&](const auto& kind) { return Fault(job, kind); }, step);
}

}  // namespace upsweep::server
