// The results of `upsweep load` as text, JSON and a chart.

#ifndef UPSWEEP_CLIENT_CLI_LOAD_REPORT_H_
#define UPSWEEP_CLIENT_CLI_LOAD_REPORT_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/load/driver.h"
#include "client/cli/load/plan.h"

namespace upsweep::cli::load {

struct Percentile {
  const char* name;
  double share;
};
inline constexpr std::array<Percentile, 4> kPercentiles = {
    {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p99.9", 0.999}}};

struct Run {
  Plan plan;
  // In a sweep: the setting's value, as typed and as a number.
  std::string label;
  double value = 0;
  Results results;

  // For each second of the run.
  double Rate(int64_t count) const {
    return results.seconds > 0 ? static_cast<double>(count) / results.seconds : 0;
  }
};

struct Report {
  // The flag that the runs differ in, without its dashes. Empty for a single run.
  std::string swept;
  std::vector<Run> runs;
};

// With three digits and a unit.
std::string TimeText(double seconds);
std::string ProgressText(const Results& results);

std::string ToText(const Report& report);
std::string ToJson(const Report& report);
std::string ToSvg(const Report& report);

}  // namespace upsweep::cli::load

#endif  // UPSWEEP_CLIENT_CLI_LOAD_REPORT_H_
