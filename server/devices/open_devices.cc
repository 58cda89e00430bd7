#include "server/devices/open_devices.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "server/devices/cpu_device.h"
#include "server/devices/cuda_device.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

absl::StatusOr<std::vector<int>> ChooseGpus(const std::string& choice) {
  std::vector<int> ordinals;
  if (choice == "cpu") return ordinals;
  const bool all = choice == "auto" || choice == "gpu";
  if (!all) {
    for (const auto part : absl::StrSplit(choice, ',')) {
      int ordinal = 0;
      if (!absl::SimpleAtoi(part, &ordinal) || ordinal < 0 ||
          std::ranges::count(ordinals, ordinal) > 0) {
        return kernels::Invalid("it must be auto, cpu, gpu, or distinct GPU numbers such as 0,1");
      }
      ordinals.push_back(ordinal);
    }
  }
  UPSWEEP_ASSIGN_OR_RETURN(const int count, CountGpus());
  if (all) {
    ordinals.resize(count);
    std::iota(ordinals.begin(), ordinals.end(), 0);
  } else if (std::ranges::max(ordinals) >= count) {
    return kernels::Invalid("there is no GPU ", std::ranges::max(ordinals), "; CUDA sees ", count);
  }
  return ordinals;
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Device>>> OpenDevices(const std::string& choice,
                                                                 int cores, const Limits& limits) {
  const auto refuse = [&](const absl::Status& cause) {
    return absl::Status(cause.code(), absl::StrCat("--devices ", choice, ": ", cause.message()));
  };
  std::vector<std::unique_ptr<Device>> devices;
  const absl::StatusOr<std::vector<int>> ordinals = ChooseGpus(choice);
  if (!ordinals.ok()) {
    if (choice != "auto") return refuse(ordinals.status());
    spdlog::info("no GPU: {}", std::string(ordinals.status().message()));
  }
  for (const int ordinal : ordinals.value_or(std::vector<int>())) {
    absl::StatusOr<std::unique_ptr<Device>> gpu = OpenGpu(ordinal, limits);
    if (gpu.ok()) {
      devices.push_back(*std::move(gpu));
      spdlog::info("using {}: {}", devices.back()->info().name, devices.back()->info().description);
    } else if (choice == "auto") {
      spdlog::warn("{}", std::string(gpu.status().message()));
    } else {
      return refuse(gpu.status());
    }
  }
  devices.push_back(OpenCpu(cores, limits.max_host_resident_bytes));
  spdlog::info("using the CPU{}: {}", devices.size() > 1 ? " for small requests" : "",
               devices.back()->info().description);
  return devices;
}

}  // namespace upsweep::server
