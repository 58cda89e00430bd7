// Scans device memory in place with an operator of one's own, on one's own stream, with scratch
// memory from one's own resource.

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <vector>

#include "reservoir.h"

namespace {

namespace uk = upsweep::kernels;

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << '\n';
  std::exit(1);
}

void Check(cudaError_t error) { Check(uk::cuda::ToStatus(error)); }

// Stream-ordered memory that keeps count. An adaptor for RMM has the same two calls.
class CountingResource final : public uk::MemoryResource {
 public:
  absl::StatusOr<void*> Allocate(size_t bytes, uk::Stream stream) override {
    void* memory = nullptr;
    absl::Status status = uk::cuda::ToStatus(cudaMallocAsync(&memory, bytes, stream));
    if (!status.ok()) return status;
    allocated += bytes;
    return memory;
  }

  void Deallocate(void* memory, size_t bytes, uk::Stream stream) override {
    Check(cudaFreeAsync(memory, stream));
    freed += bytes;
  }

  size_t allocated = 0;
  size_t freed = 0;
};

}  // namespace

int main() {
  if (int gpus = 0; cudaGetDeviceCount(&gpus) != cudaSuccess) {
    std::cout << "skipped: no GPU\n";
    return 77;
  }
  constexpr int64_t kCount = 1000000;
  constexpr float kCapacity = 5000;
  std::vector<float> flows(kCount);
  for (int64_t i = 0; i < kCount; ++i) flows[i] = static_cast<float>(i * i % 1009 - 504);
  std::vector<float> levels(kCount);
  const size_t bytes = kCount * sizeof(float);

  cudaStream_t stream = nullptr;
  float* data = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  Check(cudaMalloc(&data, bytes));
  Check(cudaMemcpyAsync(data, flows.data(), bytes, cudaMemcpyDefault, stream));

  CountingResource memory;
  const uk::MutableView view{data, uk::DType::kF32, {kCount}};
  Check(uk::ScanWith(example::Reservoir{kCapacity}, {}, {.input = view, .output = view},
                     uk::Environment::Cuda(stream, &memory)));

  Check(cudaMemcpyAsync(levels.data(), data, bytes, cudaMemcpyDefault, stream));
  Check(cudaStreamSynchronize(stream));
  Check(cudaFree(data));
  Check(cudaStreamDestroy(stream));

  // Whole numbers add exactly, so a plain loop must agree.
  float level = 0;
  for (float& flow : flows) flow = level = std::clamp(level + flow, 0.0F, kCapacity);
  std::cout << "the last level is " << levels.back() << ", with " << memory.allocated
            << " bytes of scratch memory\n";
  return levels == flows && memory.allocated > 0 && memory.freed == memory.allocated ? 0 : 1;
}
