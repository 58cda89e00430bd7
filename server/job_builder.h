// Checks steps and adds them to a job, keeping count of the memory that they will need.

#ifndef UPSWEEP_SERVER_JOB_BUILDER_H_
#define UPSWEEP_SERVER_JOB_BUILDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/job.h"

namespace upsweep::server {

struct ScanSpec {
  kernels::Operator op;
  kernels::ScanOptions options;
  TensorId input;
  std::optional<TensorId> coefficients;
  // Inputs of any type that holds suitable values.
  std::optional<TensorId> init;
  std::optional<TensorId> offsets;
  std::optional<DType> dtype;
  bool output = true;
  bool indices = false;
  bool totals = false;
};

struct BinsSpec {
  std::optional<int64_t> channel;
  kernels::Bins bins = kernels::Bins::Even(10);
  // If set, it replaces `bins`. An input of any type.
  std::optional<TensorId> edges;
};

struct HistogramSpec {
  kernels::HistogramOptions options;
  TensorId input;
  std::optional<TensorId> weights;
  std::vector<BinsSpec> targets;
};

class JobBuilder {
 public:
  explicit JobBuilder(int64_t max_result_bytes) : max_result_bytes_(max_result_bytes) {}

  // Counts memory towards the limit, before it is spent.
  absl::Status Charge(kernels::Int128 bytes);

  // The tensor's shape must be valid, and its elements there.
  TensorId AddInput(JobTensor tensor);

  // Errors name the request's field.
  absl::Status AddScan(const ScanSpec& spec);
  absl::Status AddHistogram(const HistogramSpec& spec);

  const Job& job() const { return job_; }
  Job Build(DeviceChoice device) &&;

 private:
  absl::StatusOr<TensorId> AddResult(DType dtype, const Shape& shape);
  // Rewrites an input in another type; with `exact`, only if that changes no value.
  absl::Status Convert(const std::string& field, TensorId id, DType dtype, bool exact);
  absl::Status ConvertList(const std::string& field, TensorId id, DType dtype);
  absl::StatusOr<HistogramTarget> AddTarget(const HistogramSpec& spec, const BinsSpec& bins);

  int64_t max_result_bytes_;
  int64_t charged_ = 0;
  Job job_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_JOB_BUILDER_H_
