#include "upsweep/kernels/cells/cells.h"

#include <array>
#include <cstddef>
#include <type_traits>

#include "upsweep/kernels/cells/work.h"
#include "upsweep/kernels/histogram/backends.h"
#include "upsweep/kernels/rounding.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::kernels {
namespace {

// Makes a coordinate's edges. It needs `notes` for as long as it is used.
absl::StatusOr<Coordinate> Prepare(const HistogramOptions& options, const ConstView& samples,
                                   const HistogramTarget& target, const Grouping* grouping,
                                   Buffer& notes, const Environment& environment) {
  const int64_t rows = grouping == nullptr ? 1 : grouping->groups();
  UPSWEEP_RETURN_IF_ERROR(ShapesOf({}, {.input = samples}, {.bins = target.bins}).status());
  UPSWEEP_ASSIGN_OR_RETURN(notes,
                           Buffer::Filled((rows + 1) * sizeof(EdgeNotes), 0xff, environment));
  UPSWEEP_RETURN_IF_ERROR(FillBytes(target.collapse, 0xff, sizeof(uint64_t), environment));
  Coordinate coordinate{
      MakePlan(options, {.input = samples}, target, samples.data, rows, notes.data()),
      samples.dtype, samples.StridesOrDefault()[0]};
  TargetPlan& plan = coordinate.plan;
  // As in numpy.histogramdd.
  if (grouping == nullptr) plan.f32_edges = false;
  if (plan.notes == nullptr) {
    UPSWEEP_RETURN_IF_ERROR(
        CopyBytes(plan.edges, plan.given_edges, (plan.bins + 1) * sizeof(double), environment));
    return coordinate;
  }
  if (plan.automatic) {
    UPSWEEP_RETURN_IF_ERROR(RunBatches(
        samples.shape[0],
        RangeWork{coordinate, grouping == nullptr ? GroupsView{} : grouping->view()}, environment));
  }
  const bool in_f32 =
      VisitDType(samples.dtype, []<class T>(T) { return std::is_same_v<GuessType<T>, float>; });
  for (const bool settles : {false, true}) {
    UPSWEEP_RETURN_IF_ERROR(RunBatches(plan.edge_rows() * (plan.bins + 1),
                                       EdgesWork{plan, in_f32, settles}, environment));
  }
  return coordinate;
}

// Numbers the samples' cells, and counts them into a target that has only its results.
template <class Number>
absl::Status CountCells(const Number& number, int64_t samples, int64_t cells,
                        const std::optional<ConstView>& weights, HistogramTarget target,
                        const Environment& environment) {
#if UPSWEEP_HAS_CUDA
  if (environment.backend == Backend::kCuda && !weights) {
    UPSWEEP_ASSIGN_OR_RETURN(const bool counted,
                             cuda::CountDirectly(number, samples, cells, target, environment));
    if (counted) return absl::OkStatus();
  }
#endif
  const DType dtype = cells < 1 << 15 ? DType::kI16 : DType::kI32;
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer list,
                           Buffer::Allocate(samples * SizeOf(dtype), environment));
  UPSWEEP_RETURN_IF_ERROR(
      RunBatches(samples, ListWork<Number>{number, list.data(), dtype}, environment, 2));
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer unused,
                           Buffer::Allocate((cells + 2) * sizeof(double), environment));
  target.bins = Bins::Unit(cells);
  target.collapse = unused.data<uint64_t>();
  target.edges = unused.data<double>() + 1;
  return Histogram({},
                   {.input = {list.data(), dtype, weights ? weights->shape : Shape{samples}},
                    .weights = weights,
                    .targets = {&target, 1}},
                   environment);
}

absl::Status CheckCells(Int128 cells, const std::optional<ConstView>& weights, int64_t samples) {
  const int64_t limit = weights ? kMaxWeightedBins : kMaxBins;
  if (cells > limit) return Invalid("bins: there must be at most ", limit, " in all");
  if (weights && Product(weights->shape) != samples)
    return Invalid("weights: there must be one for each sample");
  return absl::OkStatus();
}

}  // namespace

Int128 CellsScratchBytes(int64_t samples, int64_t cells, int64_t edges, bool weighted) {
  // The numbers of the cells, the counters of the CPU's threads, and the notes for rows of two
  // edges.
  return Int128{5} * samples + Int128{cells} * (weighted ? 24 + sizeof(ExactSum) : 16) +
         Int128{edges} * sizeof(EdgeNotes) / 2 + kScratchSlack;
}

absl::Status JointHistogram(bool half_open, const JointOperands& operands,
                            const Environment& environment) {
  const DefaultRounding rounding;
  const std::span<const Dimension> dimensions = operands.dimensions;
  if (dimensions.empty() || dimensions.size() > kMaxDimensions)
    return Invalid("dimensions: there must be from 1 to ", kMaxDimensions);
  const int64_t samples = Product(dimensions[0].input.shape);
  JointCells work{.dimensions = static_cast<int>(dimensions.size())};
  std::array<Buffer, kMaxDimensions> notes;
  int64_t cells = 1;
  for (size_t i = 0; i < dimensions.size(); ++i) {
    const auto& [input, bins, edges, collapse] = dimensions[i];
    UPSWEEP_RETURN_IF_ERROR(CheckView("input", input, {samples}));
    UPSWEEP_RETURN_IF_ERROR(CheckCells(Int128{cells} * bins.count, operands.weights, samples));
    UPSWEEP_ASSIGN_OR_RETURN(work.coordinates[i],
                             Prepare({.half_open = half_open}, input,
                                     {.bins = bins, .edges = edges, .collapse = collapse}, nullptr,
                                     notes[i], environment));
    cells *= bins.count;
  }
  return CountCells(work, samples, cells, operands.weights,
                    {.counts = operands.counts,
                     .outliers = operands.outliers,
                     .weight_sums = operands.weight_sums,
                     .exact_sums = operands.exact_sums},
                    environment);
}

absl::Status HistogramOfGroups(const HistogramOptions& options, const HistogramOperands& operands,
                               const Grouping& grouping, const Environment& environment) {
  const DefaultRounding rounding;
  const ConstView& input = operands.input;
  UPSWEEP_RETURN_IF_ERROR(CheckDense("input", input, input.shape));
  const int64_t rows = grouping.groups();
  for (const HistogramTarget& target : operands.targets) {
    UPSWEEP_ASSIGN_OR_RETURN(const HistogramShapes shapes, ShapesOf({}, operands, target));
    ConstView samples{input.data, input.dtype, {Product(shapes.samples)}};
    if (samples.shape[0] != grouping.length()) return Invalid("by: it needs a key for each sample");
    if (target.channel && rows > 0) {
      samples.data =
          static_cast<const std::byte*>(input.data) + *target.channel * SizeOf(input.dtype);
      samples.strides = {input.shape.back()};
    }
    const int64_t bins = rows * target.bins.count;
    const int64_t cells = bins + rows * kOutlierSlots;
    UPSWEEP_RETURN_IF_ERROR(CheckCells(cells, operands.weights, grouping.length()));
    Buffer notes;
    UPSWEEP_ASSIGN_OR_RETURN(const Coordinate coordinate,
                             Prepare({options.half_open, options.absolute, true}, samples, target,
                                     &grouping, notes, environment));
    if (rows == 0) continue;

    UPSWEEP_ASSIGN_OR_RETURN(
        const Buffer counts,
        Buffer::Allocate((cells + kOutlierSlots) * sizeof(int64_t), environment));
    UPSWEEP_ASSIGN_OR_RETURN(
        const Buffer sums,
        Buffer::Allocate(operands.weights ? cells * sizeof(double) : 0, environment));
    const size_t exact_bytes = target.exact_sums != nullptr ? sizeof(ExactSum) : 0;
    UPSWEEP_ASSIGN_OR_RETURN(const Buffer exact,
                             Buffer::Allocate(cells * exact_bytes, environment));
    auto* all = counts.data<int64_t>();
    UPSWEEP_RETURN_IF_ERROR(CountCells(GroupCells{coordinate, grouping.view()}, grouping.length(),
                                       cells, operands.weights,
                                       {.counts = all,
                                        .outliers = all + cells,
                                        .weight_sums = sums.data<double>(),
                                        .exact_sums = exact.data<ExactSum>()},
                                       environment));
    UPSWEEP_RETURN_IF_ERROR(
        CopyBytes(target.exact_sums, exact.data(), bins * exact_bytes, environment));
    UPSWEEP_RETURN_IF_ERROR(CopyBytes(target.counts, all, bins * sizeof(int64_t), environment));
    UPSWEEP_RETURN_IF_ERROR(
        CopyBytes(target.outliers, all + bins, (cells - bins) * sizeof(int64_t), environment));
    UPSWEEP_RETURN_IF_ERROR(CopyBytes(target.weight_sums, sums.data(),
                                      operands.weights ? bins * sizeof(double) : 0, environment));
  }
  return absl::OkStatus();
}

}  // namespace upsweep::kernels
