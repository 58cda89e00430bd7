#include "client/cli/load/tally.h"

#include <algorithm>

#include "absl/time/time.h"

namespace upsweep::cli::load {

void Tally::Failures::Add(int64_t more, absl::string_view message) {
  if (count == 0) first_message = std::string(message);
  count += more;
}

void Tally::AddOk(const Execution& execution, int64_t input_bytes, double latency_seconds) {
  ++ok;
  retried += execution.attempts > 1 ? 1 : 0;
  bytes += input_bytes;
  batch_sizes += execution.batch_size;
  most_connections = std::max(most_connections, execution.connections);
  latency.Add(latency_seconds);
  const std::array times = {execution.queue_time, execution.run_time, execution.upload_time,
                            execution.kernel_time, execution.download_time};
  for (size_t i = 0; i < stages.size(); ++i) stages[i].Add(absl::ToDoubleSeconds(times[i]));
  ++devices[execution.device];
  ++replicas[execution.replica];
  ++transports[std::string(Name(execution.transport))];
}

void Tally::Merge(const Tally& other) {
  ok += other.ok;
  for (const auto& [code, more] : other.errors) errors[code].Add(more.count, more.first_message);
  wrong.Add(other.wrong.count, other.wrong.first_message);
  cancelled += other.cancelled;
  expired += other.expired;
  lag.Merge(other.lag);
  checked += other.checked;
  retried += other.retried;
  bytes += other.bytes;
  batch_sizes += other.batch_sizes;
  most_connections = std::max(most_connections, other.most_connections);
  latency.Merge(other.latency);
  for (size_t i = 0; i < stages.size(); ++i) stages[i].Merge(other.stages[i]);
  for (const auto& [name, count] : other.devices) devices[name] += count;
  for (const auto& [name, count] : other.replicas) replicas[name] += count;
  for (const auto& [name, count] : other.transports) transports[name] += count;
}

int64_t Tally::Failed() const {
  int64_t count = 0;
  for (const auto& [code, failures] : errors) count += failures.count;
  return count;
}

double Tally::MeanBatchSize() const {
  return ok == 0 ? 0 : static_cast<double>(batch_sizes) / static_cast<double>(ok);
}

}  // namespace upsweep::cli::load
