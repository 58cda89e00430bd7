// The server's Prometheus metrics. Every label has a fixed set of values.

#ifndef UPSWEEP_SERVER_METRICS_H_
#define UPSWEEP_SERVER_METRICS_H_

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/observer.h"

namespace upsweep::server {

class Metrics final : public Observer {
 public:
  Metrics();

  // Serves /metrics on HOST:PORT until destruction, and returns the port.
  absl::StatusOr<int> Expose(const std::string& address);

  void Record(const CallRecord& call) override;

 private:
  std::shared_ptr<prometheus::Registry> registry_;
  prometheus::Family<prometheus::Counter>& requests_;
  prometheus::Family<prometheus::Histogram>& request_duration_;
  prometheus::Family<prometheus::Histogram>& stage_duration_;
  prometheus::Family<prometheus::Histogram>& batch_size_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_METRICS_H_
