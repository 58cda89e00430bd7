// A C interface to the kernels and to CUB, so that compare.py can time them beside Python
// libraries.

#include "bench/bridge.h"

#include <cstdint>
#include <vector>

#include "upsweep/kernels/histogram.h"
#include "upsweep/kernels/scan.h"

#if UPSWEEP_HAS_CUDA
#include "bench/cub_baselines.h"
#endif

namespace {

namespace kernels = upsweep::kernels;
using kernels::DType;
using upsweep::bench::Result;

// No threads mean the GPU.
kernels::Environment EnvironmentOf(int64_t threads) {
  return threads > 0 ? kernels::Environment::Cpu(static_cast<int>(threads))
                     : kernels::Environment::Cuda(nullptr);
}

}  // namespace

extern "C" {

// The output and the coefficients have the input's type and shape.
const char* UpsweepScan(int64_t threads, int64_t op, int64_t dtype, int64_t rank,
                        const int64_t* extents, int64_t axis, const void* input,
                        const void* coefficients, const int64_t* offsets, int64_t offset_count,
                        void* output, void* indices) {
  const kernels::Shape shape(extents, extents + rank);
  const auto type = static_cast<DType>(dtype);
  kernels::ScanOperands operands{.input = {input, type, shape},
                                 .offsets = {offsets, static_cast<size_t>(offset_count)},
                                 .output = kernels::MutableView{output, type, shape}};
  if (coefficients != nullptr) operands.coefficients = {coefficients, type, shape};
  if (indices != nullptr) operands.indices = {indices, DType::kI64, shape};
  return Result(Scan(static_cast<kernels::Operator>(op), {.axis = static_cast<int>(axis)}, operands,
                     EnvironmentOf(threads)));
}

// Even bins over [0, top]. For each channel, `counts` has `bins` words and `rest` has bins + 5.
// Weights, if there are any, go with one channel.
const char* UpsweepHistogram(int64_t threads, int64_t dtype, const void* input, int64_t pixels,
                             int64_t channels, int64_t bins, int64_t top, int64_t* counts,
                             int64_t* rest, int64_t weights_dtype, const void* weights,
                             double* sums) {
  std::vector<kernels::HistogramTarget> targets;
  for (int64_t channel = 0; channel < channels; ++channel, rest += bins + 5) {
    targets.push_back(
        {.channel = channel,
         .bins = kernels::Bins::Even(bins, kernels::Range{0, static_cast<double>(top)}),
         .edges = reinterpret_cast<double*>(rest),
         .counts = counts + channel * bins,
         .outliers = rest + bins + 1,
         .weight_sums = sums,
         .collapse = reinterpret_cast<uint64_t*>(rest + bins + 4)});
  }
  kernels::HistogramOperands operands{
      .input = {input, static_cast<DType>(dtype), {pixels, channels}}, .targets = targets};
  if (weights != nullptr) operands.weights = {weights, static_cast<DType>(weights_dtype), {pixels}};
  return Result(kernels::Histogram({}, operands, EnvironmentOf(threads)));
}

#if UPSWEEP_HAS_CUDA
const char* KeepPoolMemory() { return Result(upsweep::bench::KeepPoolMemory()); }

const char* CubSum(int64_t dtype, const void* input, int64_t count, void* output) {
  const auto type = static_cast<DType>(dtype);
  return Result(upsweep::bench::CubSum(input, type, output, type, count, EnvironmentOf(0)));
}

const char* CubSumByKey(const int32_t* keys, const float* input, int64_t count, float* output) {
  return Result(upsweep::bench::CubSumByKey(keys, input, output, count, EnvironmentOf(0)));
}

#if UPSWEEP_HAS_NEWER_CUB
const char* CubRepeatableSum(const float* input, int64_t count, float* output) {
  return Result(upsweep::bench::CubRepeatableSum(input, output, count));
}
#endif

const char* CubHistogram(int64_t dtype, const void* input, int64_t pixels, int64_t channels,
                         int64_t bins, uint32_t* counts) {
  return Result(upsweep::bench::CubHistogram(input, static_cast<DType>(dtype), pixels,
                                             static_cast<int>(channels), static_cast<int>(bins),
                                             counts, EnvironmentOf(0)));
}
#endif

}  // extern "C"
