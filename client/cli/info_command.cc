// `upsweep info`: a server's description, for people or as JSON.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands.h"
#include "client/cli/display/text.h"
#include "client/cli/files/output_file.h"
#include "kernels/status_macros.h"

namespace upsweep::cli {
namespace {

struct Limit {
  // As in the wire contract. One that ends in "bytes" is a size.
  const char* name;
  int64_t Limits::* field;
};

constexpr auto kLimits = std::to_array<Limit>({
    {"max_request_bytes", &Limits::max_request_bytes},
    {"max_result_bytes", &Limits::max_result_bytes},
    {"max_pending_bytes", &Limits::max_pending_bytes},
    {"max_pinned_bytes", &Limits::max_pinned_bytes},
    {"max_shared_bytes", &Limits::max_shared_bytes},
    {"max_regions", &Limits::max_regions},
    {"max_calls", &Limits::max_calls},
    {"max_streams", &Limits::max_streams},
    {"max_steps", &Limits::max_steps},
    {"max_rank", &Limits::max_rank},
    {"max_segments", &Limits::max_segments},
    {"max_bins", &Limits::max_bins},
    {"max_weighted_bins", &Limits::max_weighted_bins},
    {"max_channels", &Limits::max_channels},
});

std::vector<std::string> Names(const std::vector<Dtype>& dtypes) {
  std::vector<std::string> names(dtypes.size());
  std::ranges::transform(dtypes, names.begin(),
                         [](Dtype dtype) { return std::string(Name(dtype)); });
  return names;
}

std::vector<std::string> InputTypes(const OperatorInfo& op) {
  std::vector<Dtype> inputs(op.types.size());
  std::ranges::transform(op.types, inputs.begin(), &TypeRule::input);
  return Names(inputs);
}

std::string AsText(const ServerInfo& info) {
  constexpr int kMaxWidth = 200;
  std::string text = absl::StrCat("upsweep-server ", Printable(info.version, kMaxWidth), "\n");
  const auto add = [&text](absl::string_view name, absl::string_view value) {
    absl::StrAppendFormat(&text, "  %-19s%s\n", Printable(name, kMaxWidth),
                          Printable(value, kMaxWidth));
  };
  add("numerics version", absl::StrCat(info.numerics_version));
  add("instance", info.instance);
  if (!info.replica.empty()) add("replica", info.replica);
  add("shared memory", info.shared_memory ? "offered to clients on its host" : "off");
  add("kinds of step", absl::StrJoin(info.kinds, " "));

  text += "\nDevices\n";
  for (const DeviceInfo& device : info.devices) {
    add(device.name,
        absl::StrCat(device.description, ", ", device.streams, " at once, ",
                     device.memory_bytes > 0 ? Bytes(device.memory_bytes) + " in all, " : "",
                     Bytes(device.max_resident_bytes), " resident"));
  }

  text += "\nLimits\n";
  for (const auto& [name, field] : kLimits) {
    const int64_t value = info.limits.*field;
    add(absl::StrReplaceAll(name, {{"_", "-"}}),
        absl::EndsWith(name, "bytes") ? Bytes(value) : Grouped(value));
  }
  add("max-lease", absl::FormatDuration(info.limits.max_lease));
  add("identity-share", absl::StrCat(info.limits.identity_share));

  text += "\nInput types\n";
  for (const OperatorInfo& op : info.operators)
    add(Name(op.op), absl::StrJoin(InputTypes(op), " "));
  add("histogram", absl::StrJoin(Names(info.histogram_dtypes), " "));
  return text;
}

std::string AsJson(const ServerInfo& info) {
  nlohmann::ordered_json json = {{"version", info.version},
                                 {"numerics_version", info.numerics_version},
                                 {"instance", info.instance},
                                 {"replica", info.replica},
                                 {"shared_memory", info.shared_memory},
                                 {"kinds", info.kinds}};
  for (const DeviceInfo& device : info.devices) {
    json["devices"].push_back({{"name", device.name},
                               {"description", device.description},
                               {"streams", device.streams},
                               {"memory_bytes", device.memory_bytes},
                               {"max_resident_bytes", device.max_resident_bytes}});
  }
  for (const auto& [name, field] : kLimits) json["limits"][name] = info.limits.*field;
  json["limits"]["max_lease_seconds"] = absl::ToDoubleSeconds(info.limits.max_lease);
  json["limits"]["identity_share"] = info.limits.identity_share;
  for (const OperatorInfo& op : info.operators) {
    json["input_types"][std::string(Name(op.op))] = InputTypes(op);
  }
  json["input_types"]["histogram"] = Names(info.histogram_dtypes);
  return json.dump(2) + "\n";
}

}  // namespace

absl::Status RunInfo(const InfoCommand& command) {
  UPSWEEP_ASSIGN_OR_RETURN(const Backend backend, Backend::Open(command.backend));
  UPSWEEP_ASSIGN_OR_RETURN(const ServerInfo info, backend.client.Info(backend.call));
  const auto is_gpu = [](const DeviceInfo& device) { return device.name.starts_with("gpu"); };
  if (command.backend.device == Device::kGpu && std::ranges::none_of(info.devices, is_gpu)) {
    return absl::FailedPreconditionError("--device gpu: the server has no GPU");
  }
  return WriteFile("-", command.json ? AsJson(info) : AsText(info));
}

}  // namespace upsweep::cli
