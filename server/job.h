// What every call decodes to: steps over tensors, with no trace of gRPC or protobuf.

#ifndef UPSWEEP_SERVER_JOB_H_
#define UPSWEEP_SERVER_JOB_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "upsweep/kernels/histogram.h"
#include "upsweep/kernels/scan.h"
#include "upsweep/kernels/tensor.h"

namespace upsweep::server {

using kernels::DType;
using kernels::Shape;

// A row-major tensor of a job.
struct JobTensor {
  enum class Role : uint8_t {
    kInput,   // the executor copies it to the device
    kResult,  // a step writes it, and the executor brings it back into `owned`
  };

  DType dtype;
  Shape shape;
  Role role = Role::kInput;
  // An input's elements are in `borrowed`, which outlives the job, or else in `owned`.
  std::string_view borrowed;
  std::string owned;

  int64_t size() const { return kernels::Product(shape); }
  int64_t bytes() const { return size() * kernels::SizeOf(dtype); }
  std::string_view data() const { return borrowed.empty() ? std::string_view(owned) : borrowed; }

  const void* address() const { return borrowed.empty() ? owned.data() : borrowed.data(); }

  template <class T>
  std::span<const T> As() const {
    return {static_cast<const T*>(address()), data().size() / sizeof(T)};
  }
};

// An index into Job::tensors. A step may read what an earlier one wrote.
using TensorId = size_t;

// The fields are those of kernels::ScanOperands.
struct ScanStep {
  kernels::Operator op;
  kernels::ScanOptions options;
  kernels::ScanShapes shapes;
  DType dtype;  // of the output and the totals
  TensorId input;
  std::optional<TensorId> coefficients;
  std::optional<TensorId> init;  // in the accumulator's type
  std::optional<TensorId> offsets;
  std::optional<TensorId> output;
  std::optional<TensorId> indices;
  std::optional<TensorId> totals;
  std::optional<TensorId> overflow;
};

// The fields are those of kernels::HistogramTarget.
struct HistogramTarget {
  std::optional<int64_t> channel;
  kernels::Bins bins;  // without its pointer
  std::optional<TensorId> given_edges;
  TensorId edges;
  TensorId counts;
  TensorId outliers;
  std::optional<TensorId> weight_sums;
  TensorId collapse;
};

struct HistogramStep {
  kernels::HistogramOptions options;
  TensorId input;
  std::optional<TensorId> weights;
  std::vector<HistogramTarget> targets;
};

using Step = std::variant<ScanStep, HistogramStep>;

enum class DeviceChoice : uint8_t { kAuto, kCpu, kGpu };

struct Job {
  std::vector<JobTensor> tensors;
  std::vector<Step> steps;
  DeviceChoice device = DeviceChoice::kAuto;
  // All the memory that it takes: inputs, results and scratch.
  int64_t bytes = 0;

  // The size of the first step's input, which stands for the job's work.
  int64_t elements() const {
    return tensors[std::visit([](const auto& step) { return step.input; }, steps.front())].size();
  }
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_JOB_H_
