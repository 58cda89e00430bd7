// A histogram's options and results. proto/upsweep/v1/histogram.proto gives the full rules.

#ifndef UPSWEEP_HISTOGRAM_H_
#define UPSWEEP_HISTOGRAM_H_

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "upsweep/execution.h"
#include "upsweep/operand.h"
#include "upsweep/tensor.h"

namespace upsweep {

struct Range {
  double low = 0;
  double high = 0;
};

struct EvenBins {
  int64_t count = 10;
  // The default is the range of the finite samples.
  std::optional<Range> range;
};

// Two or more numbers that never decrease.
struct EdgeBins {
  Operand edges;
};

// Half-open bins of width 1, from 0.
struct UnitBins {
  int64_t count = 0;
};

using Bins = std::variant<EvenBins, EdgeBins, UnitBins>;

struct Channel {
  // A position on the input's last axis.
  int64_t index = 0;
  // The default is HistogramOptions::bins.
  std::optional<Bins> bins;
};

struct HistogramOptions {
  Bins bins = EvenBins{};
  // The last bin leaves out its upper edge, as the others do.
  bool half_open = false;
  // Bins the magnitudes.
  bool absolute = false;
  // One histogram for each run along the samples' last axis.
  bool per_row = false;
  // If any are given, the input's last axis holds channels, and each one listed is binned alone.
  std::vector<Channel> channels;
  // One for each sample, in the samples' shape.
  std::optional<Operand> weights;
  Device device = Device::kAuto;
  // Where the counts go. With several channels, only to new tensors, resident or not.
  Output out;
};

// "Rows" stands for the samples' shape without its last axis with `per_row`, else for no axes.
struct Histogram {
  // f64, of shape (bins + 1); (rows, bins + 1) when each row has its own automatic range.
  Tensor edges;
  // i64, of shape (rows, bins).
  Tensor counts;
  // f64, in the shape of the counts. Without weights it has no elements.
  Tensor weight_sums;
  // i64, of shape (rows): the samples that are in no bin.
  Tensor below;
  Tensor above;
  Tensor nan;
  // Instead of `counts`, if they are resident.
  ResidentTensor resident_counts;
};

struct HistogramResult {
  // One for each entry of `channels`, or a single one.
  std::vector<Histogram> histograms;
  Execution execution;
};

}  // namespace upsweep

#endif  // UPSWEEP_HISTOGRAM_H_
