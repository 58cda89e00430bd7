// `upsweep info`: a server's description, laid out for people.

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/messages.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

std::string Bytes(int64_t count) {
  constexpr int64_t kMebibyte = int64_t{1} << 20;
  return count % kMebibyte == 0 ? absl::StrCat(count / kMebibyte, " MiB")
                                : absl::StrCat(count, " bytes");
}

std::string Names(const std::vector<Dtype>& dtypes) {
  return absl::StrJoin(dtypes, " ",
                       [](std::string* out, Dtype dtype) { absl::StrAppend(out, Name(dtype)); });
}

std::string Describe(const ServerInfo& info) {
  std::string text = absl::StrCat("upsweep-server ", info.version, "\n\nDevices\n");
  const auto add = [&text](absl::string_view name, const absl::AlphaNum& value) {
    absl::StrAppendFormat(&text, "  %-15s%s\n", name, value.Piece());
  };
  for (const DeviceInfo& device : info.devices) {
    add(device.name, absl::StrCat(device.description, ", ", device.streams, " at once",
                                  device.memory_bytes > 0
                                      ? absl::StrCat(", up to ", device.memory_bytes >> 20, " MiB")
                                      : ""));
  }
  text += "\nLimits\n";
  add("request", Bytes(info.limits.max_request_bytes));
  add("results", Bytes(info.limits.max_result_bytes));
  add("pending", Bytes(info.limits.max_pending_bytes));
  add("rank", info.limits.max_rank);
  add("bins", info.limits.max_bins);
  add("weighted bins", info.limits.max_weighted_bins);
  add("channels", info.limits.max_channels);

  text += "\nInput types\n";
  for (const OperatorInfo& op : info.operators) {
    std::vector<Dtype> inputs(op.types.size());
    std::ranges::transform(op.types, inputs.begin(), &TypeRule::input);
    add(Name(op.op), Names(inputs));
  }
  add("histogram", Names(info.histogram_dtypes));
  return text;
}

}  // namespace

absl::Status RunInfo(const BackendOptions& backend_options) {
  ASSIGN_OR_RETURN(const Backend backend, Backend::Open(backend_options));
  ASSIGN_OR_RETURN(const ServerInfo info, backend.client.Info(backend.call));
  const auto is_gpu = [](const DeviceInfo& device) { return device.name.starts_with("gpu"); };
  if (backend_options.device == Device::kGpu && std::ranges::none_of(info.devices, is_gpu)) {
    return absl::FailedPreconditionError("--device gpu: the server has no GPU");
  }
  if (std::fputs(Describe(info).c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    return SystemError("cannot write standard output");
  }
  return absl::OkStatus();
}

}  // namespace upsweep::cli
