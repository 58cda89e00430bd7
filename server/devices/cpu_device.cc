#include "server/devices/cpu_device.h"

#include <sched.h>

#include <array>

#include "absl/strings/str_cat.h"

namespace upsweep::server {
namespace {

// It has no state, so it is all of its own streams.
class CpuDevice final : public Device, DeviceStream {
 public:
  explicit CpuDevice(int cores) {
    constexpr std::array kNames = {"portable code", "AVX2", "AVX-512"};
    const char* instructions = kNames[static_cast<size_t>(kernels::WidestInstructionSet())];
    info_ = {.name = "cpu",
             .description = absl::StrCat(cores, cores == 1 ? " core, " : " cores, ", instructions),
             .is_gpu = false,
             .memory_bytes = 0,
             .streams = cores};
  }

  const DeviceInfo& info() const override { return info_; }
  DeviceStream& stream(int /*index*/) override { return *this; }

 private:
  absl::StatusOr<kernels::Environment> Enter() override {
    return kernels::Environment::Cpu(info_.streams);
  }
  bool SharesHostMemory() const override { return true; }
  absl::Status Upload(std::span<const Piece> /*pieces*/, std::byte* /*block*/) override {
    return absl::OkStatus();
  }
  absl::Status Download(std::span<const Piece> /*pieces*/, const std::byte* /*block*/) override {
    return absl::OkStatus();
  }

  DeviceInfo info_;
};

}  // namespace

int AvailableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::unique_ptr<Device> OpenCpu(int cores) { return std::make_unique<CpuDevice>(cores); }

}  // namespace upsweep::server
