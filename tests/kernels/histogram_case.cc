#include "tests/kernels/histogram_case.h"

#include <deque>

namespace upsweep::kernels::test {
namespace {

struct PlacedResult {
  Placed edges;
  Placed counts;
  Placed outliers;
  Placed weight_sums;
  Placed collapse;
};

}  // namespace

std::vector<HistogramResult> RunHistogram(const HistogramCase& histogram,
                                          const Environment& environment, const Placement& input,
                                          const Placement& weights) {
  std::deque<Placed> inputs;
  HistogramOperands operands{inputs.emplace_back(histogram.input, environment, input).view()};
  if (histogram.weights) {
    operands.weights = inputs.emplace_back(*histogram.weights, environment, weights).view();
  }
  std::vector<HistogramTarget> targets;
  std::deque<PlacedResult> placed;
  for (const TargetCase& wanted : histogram.targets) {
    Bins bins = wanted.bins;
    if (!wanted.edges.empty()) {
      inputs.emplace_back(Tensor::Of(DType::kF64, {wanted.edges.begin(), wanted.edges.end()}),
                          environment);
      bins = Bins::Edges({inputs.back().data<double>(), wanted.edges.size()});
    }
    const absl::StatusOr<HistogramShapes> shapes =
        ShapesOf(histogram.options, operands, {wanted.channel, bins});
    Require(shapes.status());
    placed.push_back({{DType::kF64, shapes->edges, environment},
                      {DType::kI64, shapes->counts, environment},
                      {DType::kI64, shapes->outliers, environment},
                      {DType::kF64, histogram.weights ? shapes->counts : Shape{0}, environment},
                      {DType::kU64, {}, environment}});
    const PlacedResult& to = placed.back();
    targets.push_back({wanted.channel, bins, to.edges.data<double>(), to.counts.data<int64_t>(),
                       to.outliers.data<int64_t>(), to.weight_sums.data<double>(),
                       to.collapse.data<uint64_t>()});
  }
  operands.targets = targets;
  Require(Histogram(histogram.options, operands, environment));

  std::vector<HistogramResult> results;
  results.reserve(placed.size());
  for (const PlacedResult& from : placed) {
    results.push_back({from.edges.Fetch(), from.counts.Fetch(), from.outliers.Fetch(),
                       from.weight_sums.Fetch(),
                       FindCollapsedRow(static_cast<uint64_t>(from.collapse.Fetch()[0]))});
  }
  return results;
}

}  // namespace upsweep::kernels::test
