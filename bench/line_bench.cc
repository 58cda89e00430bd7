// The sum of one line of 1 GiB on a GPU, beside CUB and a device copy.
//
// Each iteration runs all three in turn, and CUDA events time each whole call: its allocation,
// memsets and launches. The counters are ratios of medians; above 1, Upsweep is the faster.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <functional>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "bench/cub_baselines.h"
#include "upsweep/kernels/cuda/runtime.h"
#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/scan.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::bench {
namespace {

using kernels::Buffer;
using kernels::DType;
using kernels::Environment;
using kernels::cuda::ToStatus;

constexpr int64_t kInputBytes = int64_t{1} << 30;

// Signed, so that the sums stay small enough for i32.
std::vector<std::byte> RandomInput(DType dtype, int64_t count) {
  std::vector<std::byte> input(count * SizeOf(dtype));
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = static_cast<int64_t>(random());
    if (IsFloat(dtype)) {
      StoreAs(input.data(), dtype, i, static_cast<double>(bits) * 0x1p-63);
    } else {
      StoreAs(input.data(), dtype, i, static_cast<uint64_t>(bits % 1000));
    }
  }
  return input;
}

absl::StatusOr<double> Seconds(const std::function<absl::Status()>& call) {
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  float milliseconds = 0;
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaEventCreate(&start)));
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaEventCreate(&stop)));
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaEventRecord(start)));
  UPSWEEP_RETURN_IF_ERROR(call());
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaEventRecord(stop)));
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaEventSynchronize(stop)));
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaEventElapsedTime(&milliseconds, start, stop)));
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaEventDestroy(start)));
  UPSWEEP_RETURN_IF_ERROR(ToStatus(cudaEventDestroy(stop)));
  return milliseconds / 1e3;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

absl::Status Measure(benchmark::State& state, DType from, DType to) {
  const Environment gpu = Environment::Cuda(nullptr);
  const int64_t count = kInputBytes / SizeOf(from);
  const int64_t output_bytes = count * SizeOf(to);
  UPSWEEP_RETURN_IF_ERROR(KeepPoolMemory());
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer input, Buffer::Allocate(kInputBytes, gpu));
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer output, Buffer::Allocate(output_bytes, gpu));
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer overflow, Buffer::Allocate(sizeof(uint64_t), gpu));
  const std::vector<std::byte> values = RandomInput(from, count);
  UPSWEEP_RETURN_IF_ERROR(CopyBytes(input.data(), values.data(), kInputBytes, gpu));
  const auto sum = [&](const void* in, void* out, uint64_t* word, const Environment& where) {
    return Scan(kernels::Operator::kSum, {},
                {.input = {in, from, {count}},
                 .output = kernels::MutableView{out, to, {count}},
                 .overflow = IsFloat(to) ? nullptr : word},
                where);
  };

  const std::array<std::function<absl::Status()>, 3> calls = {
      [&] { return CopyBytes(output.data(), input.data(), kInputBytes, gpu); },
      [&] { return CubSum(input.data(), from, output.data(), to, count, gpu); },
      [&] { return sum(input.data(), output.data(), overflow.data<uint64_t>(), gpu); }};
  std::array<std::vector<double>, calls.size()> seconds;
  for (const auto& call : calls) UPSWEEP_RETURN_IF_ERROR(Seconds(call).status());
  while (state.KeepRunning()) {
    for (size_t i = 0; i < calls.size(); ++i) {
      UPSWEEP_ASSIGN_OR_RETURN(seconds[i].emplace_back(), Seconds(calls[i]));
    }
    state.SetIterationTime(seconds.back().back());
  }
  const double ours = Median(seconds[2]);
  const double traffic = static_cast<double>(kInputBytes + output_bytes) / (2 * kInputBytes);
  state.counters["of_copy"] = traffic * Median(seconds[0]) / ours;
  state.counters["x_cub"] = Median(seconds[1]) / ours;

  std::vector<std::byte> on_gpu(output_bytes);
  std::vector<std::byte> on_cpu(output_bytes);
  uint64_t word = 0;
  UPSWEEP_RETURN_IF_ERROR(
      ToStatus(cudaMemcpy(on_gpu.data(), output.data(), output_bytes, cudaMemcpyDeviceToHost)));
  UPSWEEP_RETURN_IF_ERROR(sum(values.data(), on_cpu.data(), &word, Environment::Cpu(8)));
  return on_gpu == on_cpu ? absl::OkStatus()
                          : absl::InternalError("the GPU's bits are not the CPU's");
}

}  // namespace
}  // namespace upsweep::bench

int main(int argc, char** argv) {
  using enum upsweep::kernels::DType;
  benchmark::Initialize(&argc, argv);
  if (const absl::Status usable = upsweep::bench::KeepPoolMemory(); !usable.ok()) {
    std::cout << "skipped, as there is no GPU: " << usable << '\n';
    return 0;
  }
  bool failed = false;
  for (const auto& types : {std::pair(kF32, kF32),
                            {kBF16, kBF16},
                            {kF64, kF64},
                            {kI32, kI32},
                            {kI32, kI64},
                            {kI64, kI64}}) {
    const std::string name = absl::StrCat("sum/", Name(types.first), "/", Name(types.second));
    benchmark::RegisterBenchmark(name.c_str(),
                                 [types, &failed](benchmark::State& state) {
                                   const absl::Status status =
                                       upsweep::bench::Measure(state, types.first, types.second);
                                   if (!status.ok()) state.SkipWithError(status.ToString().c_str());
                                   failed = failed || !status.ok();
                                 })
        ->UseManualTime()
        ->Iterations(41)
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RunSpecifiedBenchmarks();
  return failed ? 1 : 0;
}
