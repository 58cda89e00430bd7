#include <array>

#include "absl/strings/str_cat.h"
#include "client/cli/display/chart.h"
#include "client/cli/load/report.h"

namespace upsweep::cli::load {

std::string ToSvg(const Report& report) {
  const bool by_size = report.swept == "size";
  Axis x{.title = report.swept, .log = true};
  Panel throughput{.y = {.title = by_size ? "GB/s of input" : "calls/s", .from_zero = true},
                   .style = Panel::Style::kMarkedLines,
                   .series = {{}}};
  Panel latency{.y = {.title = "latency, ms", .log = true}, .style = Panel::Style::kMarkedLines};
  for (const Percentile& percentile : kPercentiles) latency.series.push_back({percentile.name});

  for (const Run& run : report.runs) {
    const Tally total = run.results.Total();
    x.ticks.push_back({run.value, run.label});
    throughput.series[0].points.push_back(
        {run.value, by_size ? run.Rate(total.bytes) / 1e9 : run.Rate(total.ok)});
    for (size_t i = 0; i < kPercentiles.size(); ++i) {
      latency.series[i].points.push_back(
          {run.value, total.latency.Quantile(kPercentiles[i].share) * 1e3});
    }
  }
  throughput.x = latency.x = x;
  return RenderSvg(absl::StrCat("Load by ", report.swept), std::array{throughput, latency});
}

}  // namespace upsweep::cli::load
