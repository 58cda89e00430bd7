#include "server/devices/cuda_device.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "absl/strings/str_cat.h"
#include "server/devices/cuda_handle.h"
#include "server/devices/cuda_stream.h"
#include "upsweep/kernels/scan.h"

namespace upsweep::server {
namespace {

// One each for upload, kernels and download, and one for small jobs to pass large ones.
constexpr int kStreams = 4;

class CudaDevice final : public Device {
 public:
  absl::Status Open(int ordinal, int64_t memory_bytes) {
    UPSWEEP_RETURN_IF_CUDA_ERROR(cudaSetDevice(ordinal));
    cudaDeviceProp properties{};
    UPSWEEP_RETURN_IF_CUDA_ERROR(cudaGetDeviceProperties(&properties, ordinal));
    info_ = {
        .name = absl::StrCat("gpu", ordinal),
        .description = absl::StrCat(properties.name, ", sm_", properties.major, properties.minor),
        .is_gpu = true,
        .memory_bytes = std::min<int64_t>(memory_bytes, properties.totalGlobalMem / 10 * 9),
        .streams = kStreams};
    UPSWEEP_RETURN_IF_ERROR(OpenPool(ordinal));
    for (CudaStream& stream : streams_) UPSWEEP_RETURN_IF_ERROR(stream.Open(ordinal, &*memory_));
    return TryScan();
  }

  const DeviceInfo& info() const override { return info_; }
  DeviceStream& stream(int index) override { return streams_[index]; }

 private:
  absl::Status OpenPool(int ordinal) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = ordinal;
    properties.maxSize = info_.memory_bytes;
    UPSWEEP_RETURN_IF_CUDA_ERROR(cudaMemPoolCreate(pool_.out(), &properties));
    // By default a pool gives its memory back at every synchronisation.
    uint64_t keep = std::numeric_limits<uint64_t>::max();
    UPSWEEP_RETURN_IF_CUDA_ERROR(
        cudaMemPoolSetAttribute(pool_.get(), cudaMemPoolAttrReleaseThreshold, &keep));
    memory_.emplace(pool_.get());
    return absl::OkStatus();
  }

  // Only a launch shows whether the build has code for this GPU.
  absl::Status TryScan() {
    std::array<float, 3> values = {1, 2, 3};
    const std::array pieces = {
        Piece{reinterpret_cast<std::byte*>(values.data()), 0, sizeof(values)}};
    CudaStream& stream = streams_[0];
    UPSWEEP_ASSIGN_OR_RETURN(const kernels::Environment environment, stream.Enter());
    UPSWEEP_ASSIGN_OR_RETURN(const auto block,
                             kernels::Buffer::Allocate(sizeof(values), environment));
    const kernels::MutableView view{block.data(), kernels::DType::kF32, {3}};
    UPSWEEP_RETURN_IF_ERROR(stream.Upload(pieces, block.data()));
    UPSWEEP_RETURN_IF_ERROR(
        kernels::Scan(kernels::Operator::kSum, {}, {.input = view, .output = view}, environment));
    UPSWEEP_RETURN_IF_ERROR(stream.Download(pieces, block.data()));
    return values.back() == 6 ? absl::OkStatus() : absl::UnavailableError("a trial scan was wrong");
  }

  DeviceInfo info_;
  CudaHandle<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  std::optional<kernels::cuda::PoolResource> memory_;
  std::array<CudaStream, kStreams> streams_;
};

}  // namespace

absl::StatusOr<int> CountGpus() {
  int driver = 0;
  UPSWEEP_RETURN_IF_CUDA_ERROR(cudaDriverGetVersion(&driver));
  if (driver == 0) return absl::FailedPreconditionError("no NVIDIA driver is installed");
  int count = 0;
  UPSWEEP_RETURN_IF_CUDA_ERROR(cudaGetDeviceCount(&count));
  return count;
}

absl::StatusOr<std::unique_ptr<Device>> OpenGpu(int ordinal, int64_t memory_bytes) {
  auto device = std::make_unique<CudaDevice>();
  const absl::Status status = device->Open(ordinal, memory_bytes);
  if (status.ok()) return device;
  const std::string& description = device->info().description;
  return absl::FailedPreconditionError(
      absl::StrCat("GPU ", ordinal, description.empty() ? "" : " (" + description + ")",
                   " is unusable: ", status.message()));
}

}  // namespace upsweep::server
