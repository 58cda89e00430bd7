#include "client/cli/writers/merged_bins.h"

namespace upsweep::cli {

MergedBins::MergedBins(const HistogramView& histogram, int64_t max_bins) {
  const int64_t bins = std::ssize(histogram.counts);
  const int64_t least = (bins + max_bins - 1) / max_bins;
  factor = least;
  // A last bar of fewer bins would look like a drop, so a few bars are given up to avoid one.
  for (int64_t larger = 2 * least; larger >= least; --larger) {
    if (bins % larger == 0) factor = larger;
  }
  const bool weighted = !histogram.weights.empty();
  for (int64_t bin = 0; bin < bins; ++bin) {
    if (bin % factor == 0) {
      edges.push_back(histogram.edges[bin]);
      counts.push_back(0);
      if (weighted) weights.push_back(0);
    }
    counts.back() += histogram.counts[bin];
    if (weighted) weights.back() += histogram.weights[bin];
  }
  edges.push_back(histogram.edges.back());
}

}  // namespace upsweep::cli
