#ifndef UPSWEEP_SERVER_TELEMETRY_EXPOSITION_H_
#define UPSWEEP_SERVER_TELEMETRY_EXPOSITION_H_

#include <prometheus/metric_family.h>

#include <string>
#include <utility>
#include <vector>

namespace upsweep::server {

// The metrics of one scrape. Gauge, Counter and Histogram begin a family, and Add gives the latest
// family a series.
class Exposition {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  Exposition& Gauge(const char* name, const char* help) {
    return Begin(name, help, prometheus::MetricType::Gauge);
  }
  Exposition& Counter(const char* name, const char* help) {
    return Begin(name, help, prometheus::MetricType::Counter);
  }
  Exposition& Histogram(const char* name, const char* help) {
    return Begin(name, help, prometheus::MetricType::Histogram);
  }

  void Add(double value, Labels labels = {}) {
    prometheus::ClientMetric& series = AddSeries(std::move(labels));
    series.gauge.value = series.counter.value = value;
  }
  void Add(prometheus::ClientMetric::Histogram histogram, Labels labels) {
    AddSeries(std::move(labels)).histogram = std::move(histogram);
  }

  const std::vector<prometheus::MetricFamily>& families() const { return families_; }

 private:
  Exposition& Begin(const char* name, const char* help, prometheus::MetricType type) {
    families_.push_back({.name = name, .help = help, .type = type});
    return *this;
  }

  prometheus::ClientMetric& AddSeries(Labels labels) {
    return families_.back().metric.emplace_back(
        prometheus::ClientMetric{.label = std::move(labels)});
  }

  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_TELEMETRY_EXPOSITION_H_
