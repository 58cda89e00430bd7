// A histogram with few enough bins to draw.

#ifndef UPSWEEP_CLIENT_CLI_WRITERS_MERGED_BINS_H_
#define UPSWEEP_CLIENT_CLI_WRITERS_MERGED_BINS_H_

#include <cstdint>
#include <vector>

#include "client/cli/writers/writer.h"

namespace upsweep::cli {

struct MergedBins {
  // Adds up neighbours, as few at a time as leaves at most `max_bins`.
  MergedBins(const HistogramView& histogram, int64_t max_bins);

  // The weights if there are any, or else the counts.
  double Height(size_t bin) const {
    return weights.empty() ? static_cast<double>(counts[bin]) : weights[bin];
  }

  // How many of the histogram's bins make one; the last may have fewer.
  int64_t factor = 1;
  std::vector<double> edges;
  std::vector<int64_t> counts;
  std::vector<double> weights;
};

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_WRITERS_MERGED_BINS_H_
