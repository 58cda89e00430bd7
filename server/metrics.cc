#include "server/metrics.h"

#include <exception>

#include "absl/strings/str_cat.h"

namespace upsweep::server {
namespace {

const prometheus::Histogram::BucketBoundaries kSeconds = {
    1e-5,  2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01,
    0.025, 0.05,   0.1,  0.25, 0.5,    1,    2.5,  5,      10};
const prometheus::Histogram::BucketBoundaries kBatchSizes = {1, 2, 4, 8, 16, 32, 64, 128, 256};

prometheus::Family<prometheus::Histogram>& AddHistogram(prometheus::Registry& registry,
                                                        const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

}  // namespace

Metrics::Metrics()
    : registry_(std::make_shared<prometheus::Registry>()),
      requests_(prometheus::BuildCounter()
                    .Name("upsweep_requests_total")
                    .Help("Calls answered.")
                    .Register(*registry_)),
      request_duration_(AddHistogram(*registry_, "upsweep_request_duration_seconds",
                                     "From a call's arrival until its reply is ready.")),
      stage_duration_(AddHistogram(*registry_, "upsweep_stage_duration_seconds",
                                   "A call's time in the queue, and running on its device.")),
      batch_size_(AddHistogram(*registry_, "upsweep_batch_size",
                               "For each call, how many calls shared its launch.")) {}

absl::StatusOr<int> Metrics::Expose(const std::string& address) {
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on ", address, ": ", error.what()));
  }
  exposer_->RegisterCollectable(registry_);
  return exposer_->GetListeningPorts().front();
}

void Metrics::Record(const CallRecord& call) {
  const char* method = kMethodNames[static_cast<size_t>(call.method)];
  const char* op = call.op ? TraitsOf(*call.op).name : "none";
  const Outcome& outcome = call.outcome;
  const double seconds = call.seconds;
  const std::string code = absl::StatusCodeToString(outcome.status.code());
  requests_.Add({{"method", method}, {"operator", op}, {"code", code}}).Increment();
  request_duration_.Add({{"method", method}}, kSeconds).Observe(seconds);
  if (outcome.device.empty()) return;
  stage_duration_.Add({{"stage", "queue"}, {"device", outcome.device}}, kSeconds)
      .Observe(outcome.queue_seconds);
  stage_duration_.Add({{"stage", "run"}, {"device", outcome.device}}, kSeconds)
      .Observe(outcome.run_seconds);
  batch_size_.Add({{"device", outcome.device}}, kBatchSizes).Observe(outcome.batch_size);
}

}  // namespace upsweep::server
