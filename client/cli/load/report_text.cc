#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/display/text.h"
#include "client/cli/load/report.h"

namespace upsweep::cli::load {
namespace {

constexpr int kMessageWidth = 200;

using Cells = std::vector<std::string>;

struct Row {
  std::string name;
  const Run* run;
  Tally tally;
};

// One for each run of a sweep; otherwise one for each kind of work.
std::vector<Row> RowsOf(const Report& report) {
  std::vector<Row> rows;
  for (const Run& run : report.runs) {
    const std::vector<Weighted<Work>> mix = run.plan.Mix();
    for (size_t i = 0; i < mix.size() && report.swept.empty(); ++i) {
      const Work& work = mix[i].value;
      rows.push_back({absl::StrCat(Name(work.op), ", ", Bytes(work.bytes), ", ", Name(work.route)),
                      &run, run.results.tallies[i]});
    }
    if (!report.swept.empty()) {
      rows.push_back({absl::StrCat(report.swept, " ", run.label), &run, run.results.Total()});
    } else if (mix.size() > 1) {
      rows.push_back({"all", &run, run.results.Total()});
    }
  }
  return rows;
}

std::string Table(const std::vector<Cells>& rows) {
  std::vector<int> widths(rows.front().size());
  for (const Cells& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const Cells& row : rows) {
    text += AlignedLeft(row[0], widths[0]);
    for (size_t i = 1; i < row.size(); ++i) text += AlignedRight(row[i], widths[i] + 2);
    text += '\n';
  }
  return text;
}

std::string RateText(double rate) {
  return rate < 100 ? absl::StrFormat("%.3g", rate) : Grouped(static_cast<int64_t>(rate));
}

std::string LatencyTable(const std::vector<Row>& rows) {
  std::vector<Cells> table = {{"Latency", "ok", "failed", "calls/s", "GB/s"}};
  for (const Percentile& percentile : kPercentiles) table[0].emplace_back(percentile.name);
  table[0].emplace_back("max");
  for (const auto& [name, run, tally] : rows) {
    Cells& cells = table.emplace_back(Cells{
        name, Grouped(tally.ok), Grouped(tally.Failed() + tally.wrong.count),
        RateText(run->Rate(tally.ok)), absl::StrFormat("%.3f", run->Rate(tally.bytes) / 1e9)});
    for (const Percentile& percentile : kPercentiles) {
      cells.push_back(TimeText(tally.latency.Quantile(percentile.share)));
    }
    cells.push_back(TimeText(tally.latency.max()));
  }
  return Table(table);
}

std::string StageTable(const std::vector<Row>& rows) {
  std::vector<Cells> table = {{"Server, mean"}};
  table[0].insert(table[0].end(), kStageNames.begin(), kStageNames.end());
  table[0].emplace_back("batch");
  for (const Row& row : rows) {
    Cells& cells = table.emplace_back(Cells{row.name});
    for (const Distribution& stage : row.tally.stages) cells.push_back(TimeText(stage.mean()));
    cells.push_back(absl::StrFormat("%.1f", row.tally.MeanBatchSize()));
  }
  return Table(table);
}

std::string Shares(const std::map<std::string, int64_t>& counts) {
  return absl::StrJoin(counts, "; ", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, Printable(entry.first, kMessageWidth), " ", Grouped(entry.second));
  });
}

std::string Summary(const Report& report) {
  Tally total;
  int64_t unsent = 0;
  bool open_loop = false;
  for (const Run& run : report.runs) {
    total.Merge(run.results.Total());
    unsent += run.results.unsent;
    open_loop |= run.plan.rate.has_value();
  }
  std::string text;
  const auto line = [&text](bool wanted, absl::string_view name, const auto&... pieces) {
    if (wanted) absl::StrAppend(&text, AlignedLeft(name, 11), " ", pieces..., "\n");
  };
  const auto failures = [&line](absl::string_view name, const Tally::Failures& found) {
    line(found.count > 0, name, Grouped(found.count),
         ", the first: ", Printable(found.first_message, kMessageWidth));
  };
  line(total.ok > 0, "Devices", Shares(total.devices));
  line(total.ok > 0, "Transports", Shares(total.transports));
  line(total.replicas.size() > 1, "Replicas", Shares(total.replicas));
  line(true, "Checked", Grouped(total.checked), " right, ", Grouped(total.wrong.count), " wrong");
  line(total.retried > 0, "Retried", Grouped(total.retried));
  line(total.cancelled + total.expired > 0, "On purpose", Grouped(total.cancelled), " cancelled, ",
       Grouped(total.expired), " expired");
  line(open_loop, "Late start", "p99 ", TimeText(total.lag.Quantile(0.99)),
       ", which the latency includes");
  line(unsent > 0, "Never sent", Grouped(unsent),
       ", as the calls fell behind --rate; see --in-flight and --connections");
  for (const auto& [code, found] : total.errors) failures(absl::StatusCodeToString(code), found);
  failures("Wrong", total.wrong);
  return text;
}

}  // namespace

std::string TimeText(double seconds) {
  if (seconds == 0) return "-";
  if (seconds < 0.9995e-3) return absl::StrFormat("%.3g us", seconds * 1e6);
  if (seconds < 0.9995) return absl::StrFormat("%.3g ms", seconds * 1e3);
  return absl::StrFormat("%.*f s", seconds < 100 ? 2 : 0, seconds);
}

std::string ProgressText(const Results& results) {
  if (results.seconds == 0) return "warming up";
  const Tally total = results.Total();
  return absl::StrFormat("%.0f s, %s ok, %s failed, %s calls/s, p99 %s", results.seconds,
                         Grouped(total.ok), Grouped(total.Failed() + total.wrong.count),
                         RateText(static_cast<double>(total.ok) / results.seconds),
                         TimeText(total.latency.Quantile(0.99)));
}

std::string ToText(const Report& report) {
  const std::vector<Row> rows = RowsOf(report);
  return absl::StrCat(LatencyTable(rows), "\n", StageTable(rows), "\n", Summary(report));
}

}  // namespace upsweep::cli::load
