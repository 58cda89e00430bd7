#include <nlohmann/json.hpp>

#include "client/cli/load/report.h"

namespace upsweep::cli::load {
namespace {

using Json = nlohmann::ordered_json;

Json Describe(const Distribution& times) {
  Json json = {{"mean", times.mean()}};
  for (const auto& [name, share] : kPercentiles) json[name] = times.Quantile(share);
  json["max"] = times.max();
  return json;
}

Json Describe(const Tally& tally, const Run& run) {
  Json errors = Json::object();
  Json messages = Json::object();
  for (const auto& [code, failures] : tally.errors) {
    errors[absl::StatusCodeToString(code)] = failures.count;
    messages[absl::StatusCodeToString(code)] = failures.first_message;
  }
  if (tally.wrong.count > 0) messages["wrong"] = tally.wrong.first_message;
  Json stages;
  for (size_t i = 0; i < kStageNames.size(); ++i)
    stages[kStageNames[i]] = Describe(tally.stages[i]);
  return {{"calls", tally.Calls()},
          {"ok", tally.ok},
          {"failed", tally.Failed()},
          {"wrong", tally.wrong.count},
          {"cancelled", tally.cancelled},
          {"expired", tally.expired},
          {"errors", errors},
          {"first_messages", messages},
          {"checked", tally.checked},
          {"retried", tally.retried},
          {"calls_per_second", run.Rate(tally.ok)},
          {"bytes_per_second", run.Rate(tally.bytes)},
          {"latency", Describe(tally.latency)},
          {"lag", Describe(tally.lag)},
          {"stages", stages},
          {"mean_batch_size", tally.MeanBatchSize()},
          {"most_connections", tally.most_connections},
          {"devices", tally.devices},
          {"replicas", tally.replicas},
          {"transports", tally.transports}};
}

Json Describe(const Run& run) {
  const Plan& plan = run.plan;
  const std::vector<Weighted<Work>> mix = plan.Mix();
  Json parts = Json::array();
  for (size_t i = 0; i < mix.size(); ++i) {
    const Work& work = mix[i].value;
    parts.push_back({{"op", Name(work.op)}, {"size", work.bytes}, {"transport", Name(work.route)}});
    parts.back().update(Describe(run.results.tallies[i], run));
  }
  return {{"rate", plan.rate ? Json(*plan.rate) : Json()},
          {"in_flight", plan.MostInFlight()},
          {"connections", plan.connections > 0 ? Json(plan.connections) : Json()},
          {"seconds", run.results.seconds},
          {"unsent", run.results.unsent},
          {"total", Describe(run.results.Total(), run)},
          {"mix", parts}};
}

}  // namespace

std::string ToJson(const Report& report) {
  Json runs = Json::array();
  for (const Run& run : report.runs) runs.push_back(Describe(run));
  const Json json = {{"sweep", report.swept.empty() ? Json() : Json(report.swept)}, {"runs", runs}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace upsweep::cli::load
