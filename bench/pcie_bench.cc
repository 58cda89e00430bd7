// The rate of copies between pinned memory and a GPU: up, down, and both at once. The last is the
// ceiling that wire.py compares shared memory with.

#include <benchmark/benchmark.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstring>
#include <iostream>
#include <vector>

namespace upsweep::bench {
namespace {

constexpr size_t kBytes = size_t{256} << 20;

// One direction, with its own stream and buffers.
class Lane {
 public:
  explicit Lane(cudaMemcpyKind kind) : kind_(kind) {
    error_ = cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking);
    if (error_ == cudaSuccess) error_ = cudaMalloc(&device_, kBytes);
    if (error_ == cudaSuccess) error_ = cudaMallocHost(&host_, kBytes);
    if (error_ == cudaSuccess) std::memset(host_, 1, kBytes);
  }
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane() {
    cudaFreeHost(host_);
    cudaFree(device_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  void Start() {
    if (error_ != cudaSuccess) return;
    const bool up = kind_ == cudaMemcpyHostToDevice;
    error_ = cudaMemcpyAsync(up ? device_ : host_, up ? host_ : device_, kBytes, kind_, stream_);
  }

  cudaError_t Wait() { return error_ == cudaSuccess ? cudaStreamSynchronize(stream_) : error_; }

 private:
  cudaMemcpyKind kind_;
  cudaError_t error_;
  cudaStream_t stream_ = nullptr;
  void* device_ = nullptr;
  void* host_ = nullptr;
};

void Copy(benchmark::State& state, const std::vector<Lane*>& lanes) {
  while (state.KeepRunning()) {
    for (Lane* lane : lanes) lane->Start();
    for (Lane* lane : lanes) {
      const cudaError_t error = lane->Wait();
      if (error != cudaSuccess) return state.SkipWithError(cudaGetErrorString(error));
    }
  }
  state.counters["GB_per_s_each_way"] = {kBytes / 1e9,
                                         benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace
}  // namespace upsweep::bench

int main(int argc, char** argv) {
  using upsweep::bench::Lane;
  benchmark::Initialize(&argc, argv);
  if (const cudaError_t error = cudaSetDevice(0); error != cudaSuccess) {
    std::cout << "skipped, as there is no GPU: " << cudaGetErrorString(error) << '\n';
    return 0;
  }
  Lane up(cudaMemcpyHostToDevice);
  Lane down(cudaMemcpyDeviceToHost);
  const auto add = [](const char* name, const std::vector<Lane*>& lanes) {
    benchmark::RegisterBenchmark(name, upsweep::bench::Copy, lanes)
        ->MinTime(0.2)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  };
  add("pcie/up", {&up});
  add("pcie/down", {&down});
  add("pcie/both", {&up, &down});
  benchmark::RunSpecifiedBenchmarks();
}
