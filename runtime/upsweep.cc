#include "runtime/upsweep.h"

#include <functional>
#include <utility>

#include "runtime/call.h"
#include "upsweep/kernels/elementwise/elementwise.h"
#include "upsweep/kernels/group/scan.h"
#include "upsweep/kernels/histogram.h"
#include "upsweep/kernels/quantile/quantile.h"
#include "upsweep/kernels/scan/planner.h"
#include "upsweep/kernels/state/histogram.h"
#include "upsweep/kernels/state/scan.h"
#include "upsweep/kernels/term/term.h"

namespace upsweep::runtime {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

ScanOptions OptionsOf(const UpsweepScan& scan, Operator op) {
  ScanOptions options{.axis = static_cast<int>(scan.axis),
                      .exclusive = (scan.flags & kUpsweepExclusive) != 0,
                      .reverse = (scan.flags & kUpsweepReverse) != 0,
                      .include_initial = (scan.flags & kUpsweepIncludeInitial) != 0,
                      .skip_nan = (scan.flags & kUpsweepSkipNan) != 0,
                      .wrap = (scan.flags & kUpsweepWrap) != 0,
                      .adjust = (scan.flags & kUpsweepAdjust) != 0,
                      .lagged = (scan.flags & kUpsweepLagged) != 0};
  if (TraitsOf(op).takes_alpha) options.alpha = scan.parameter;
  if (TraitsOf(op).takes_coefficient && scan.coefficients == nullptr)
    options.coefficient = scan.parameter;
  return options;
}

// Whether the types and the length leave room for an overflow, which takes a wait to report.
bool MayOverflow(Operator op, const ScanOperands& operands, int64_t length) {
  const DType from = operands.input.dtype;
  const DType to = operands.output->dtype;
  if (IsFloat(to)) return false;
  if (operands.init) return true;
  if (TraitsOf(op).has_indices) return from != to;
  return op != Operator::kSum || to != DType::kI64 || SizeOf(from) > 4 || length > 1 << 30;
}

absl::Status ScanWithResets(Call& call, Operator op, const ScanOptions& options,
                            ScanOperands operands, const ScanShapes& shapes,
                            const ConstView& resets) {
  const Environment& environment = call.environment();
  const ConstView& input = operands.input;
  UPSWEEP_RETURN_IF_ERROR(CheckGrouped("resets", options, !operands.offsets.empty(),
                                       operands.init ? Product(operands.init->shape) : 1));
  UPSWEEP_RETURN_IF_ERROR(CheckResets(resets.shape, input.shape));
  UPSWEEP_RETURN_IF_ERROR(CheckScan(op, options, operands));
  UPSWEEP_RETURN_IF_ERROR(CheckDense("output", *operands.output, input.shape));
  if (operands.indices)
    UPSWEEP_RETURN_IF_ERROR(CheckDense("indices", *operands.indices, input.shape));
  Buffer dense;
  if (!IsRowMajor(input)) {
    UPSWEEP_ASSIGN_OR_RETURN(dense, Converted(input, input.shape, input.dtype, environment));
    operands.input = {dense.data(), input.dtype, input.shape};
  }
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer flags,
                           Converted(resets, input.shape, DType::kBool, environment));
  const bool counts = environment.backend == Backend::kCpu;
  UPSWEEP_ASSIGN_OR_RETURN(
      const Grouping grouping,
      Grouping::ByResets(flags.data<uint8_t>(), {shapes.outer, shapes.length, shapes.inner},
                         options.reverse, environment,
                         counts ? std::optional<Fetch>(call) : std::nullopt));
  return ScanGroups(op, options, operands, grouping, environment, call);
}

std::optional<std::string_view> Given(const UpsweepBytes& bytes) {
  if (bytes.data == nullptr || bytes.size < 0) return std::nullopt;
  return std::string_view(static_cast<const char*>(bytes.data), bytes.size);
}

absl::Status CheckCanResume(const Call& call) {
  if (call.environment().backend == Backend::kCpu) return absl::OkStatus();
  return Invalid("state: the tensors must be on the CPU");
}

template <class State>
absl::Status Keep(const State& state, UpsweepState& asked, const Link& link) {
  if (asked.keeps == 0) return absl::OkStatus();
  UPSWEEP_ASSIGN_OR_RETURN(const std::string saved, state.Save());
  // The caller's allocator frees it, not the buffer.
  UPSWEEP_ASSIGN_OR_RETURN(const Buffer kept, link.Sent(saved));
  asked.kept = {kept.data(), std::ssize(saved)};
  return absl::OkStatus();
}

absl::StatusOr<ScanState> ResumeScan(Operator op, const ScanOptions& options,
                                     const ScanOperands& operands, const UpsweepState& given,
                                     const Link& link) {
  UPSWEEP_RETURN_IF_ERROR(CheckScan(op, options, operands));
  const ScanForm form{op,
                      options,
                      operands.input.dtype,
                      ResultType(operands),
                      operands.input.shape,
                      operands.coefficients.has_value()};
  UPSWEEP_RETURN_IF_ERROR(form.Check(operands.indices.has_value(), Given(given.from).has_value()));
  std::string_view init;
  if (operands.init)
    init = {static_cast<const char*>(operands.init->data),
            Product(operands.init->shape) * sizeof(double)};
  UPSWEEP_ASSIGN_OR_RETURN(ScanState state, ScanState::Open(form, Given(given.from), init));
  if (const std::optional<std::string_view> tiles = Given(given.tiles)) {
    if (operands.output) return Invalid("tiles: they need totals, and no output");
    UPSWEEP_RETURN_IF_ERROR(state.PassTiles(*tiles));
  }
  UPSWEEP_RETURN_IF_ERROR(state.Scan(operands, link));
  return state;
}

absl::Status CheckOverflow(Call& call, Operator op, const ScanOptions& options,
                           const ScanOperands& operands) {
  if (operands.overflow == nullptr) return absl::OkStatus();
  UPSWEEP_ASSIGN_OR_RETURN(const uint64_t held, Fetched(operands.overflow, call));
  const ScanShapes shapes = *ShapesOf(operands.input.shape, options, std::ssize(operands.offsets));
  const std::optional<Overflow> found = FindOverflow(held, shapes);
  if (!found) return absl::OkStatus();
  std::vector<int64_t> offsets(operands.offsets.size());
  UPSWEEP_RETURN_IF_ERROR(
      call(offsets.data(), operands.offsets.data(), operands.offsets.size_bytes()));
  return OverflowError(*found, op, ResultType(operands), options, shapes, offsets);
}

absl::Status RunScan(const UpsweepScan& scan, UpsweepState* state, Call& call) {
  if (scan.op < 0 || scan.op >= std::ssize(kOperators)) return Invalid("op: it is not known");
  const auto op = static_cast<Operator>(scan.op);
  const Environment& environment = call.environment();
  ScanOptions options = OptionsOf(scan, op);
  ScanOperands operands;
  UPSWEEP_ASSIGN_OR_RETURN(operands.input, call.View("input", scan.input));
  if (state != nullptr) {
    UPSWEEP_RETURN_IF_ERROR(CheckCanResume(call));
    if (scan.offsets != nullptr || scan.resets != nullptr)
      return Invalid("state: here it does not go with offsets or resets");
    UPSWEEP_RETURN_IF_ERROR(call.Optional("totals", state->totals, operands.totals));
  }
  if (scan.output != nullptr || !operands.totals) {
    UPSWEEP_ASSIGN_OR_RETURN(operands.output, call.View("output", scan.output));
  }
  UPSWEEP_RETURN_IF_ERROR(call.Optional("indices", scan.indices, operands.indices));
  UPSWEEP_RETURN_IF_ERROR(call.Optional("coefficient", scan.coefficients, operands.coefficients));
  UPSWEEP_ASSIGN_OR_RETURN(const ScanShapes whole, ShapesOf(operands.input.shape, options, 0));
  if (scan.offsets != nullptr) {
    const auto check = [&](std::span<const int64_t> all) {
      return CheckOffsets(all, whole.length);
    };
    UPSWEEP_ASSIGN_OR_RETURN(operands.offsets, call.List<int64_t>("offsets", scan.offsets, check));
  }
  const DType dtype = ResultType(operands);
  Buffer init;
  if (scan.init != nullptr) {
    UPSWEEP_ASSIGN_OR_RETURN(const ConstView given, call.View("init", scan.init));
    const DType wide = AccumulatorType(op, operands.input.dtype, dtype);
    if (CommonType(given.dtype, wide) != wide)
      return Invalid("init: it is ", Name(given.dtype), ", which ", Name(wide), " cannot hold");
    UPSWEEP_ASSIGN_OR_RETURN(init, Converted(given, given.shape, wide, environment));
    operands.init = {init.data(), wide, given.shape};
  }
  options.wrap = options.wrap || (state == nullptr && !MayOverflow(op, operands, whole.length));
  UPSWEEP_ASSIGN_OR_RETURN(
      const Buffer word,
      Buffer::Allocate(options.wrap || IsFloat(dtype) ? 0 : sizeof(uint64_t), environment));
  operands.overflow = word.data<uint64_t>();

  if (state != nullptr) {
    const Link link{environment, call, call};
    UPSWEEP_ASSIGN_OR_RETURN(const ScanState after,
                             ResumeScan(op, options, operands, *state, link));
    UPSWEEP_RETURN_IF_ERROR(CheckOverflow(call, op, options, operands));
    return Keep(after, *state, link);
  }
  std::optional<ConstView> resets;
  UPSWEEP_RETURN_IF_ERROR(call.Optional("resets", scan.resets, resets));
  UPSWEEP_RETURN_IF_ERROR(resets ? ScanWithResets(call, op, options, operands, whole, *resets)
                                 : Scan(op, options, operands, environment));
  return CheckOverflow(call, op, options, operands);
}

absl::Status RunHistogram(const UpsweepHistogram& given, UpsweepState* state, Call& call) {
  const auto has = [&](int flag) { return (given.flags & flag) != 0; };
  const HistogramOptions options{has(kUpsweepHalfOpen), has(kUpsweepAbsolute), has(kUpsweepPerRow)};
  HistogramTarget target{.bins = has(kUpsweepUnitBins) ? Bins::Unit(given.bins)
                                                       : Bins::Even(given.bins)};
  if (has(kUpsweepHasRange)) target.bins.range = {given.low, given.high};
  if (given.given_edges != nullptr) {
    UPSWEEP_ASSIGN_OR_RETURN(const auto edges,
                             call.List<double>("bins", given.given_edges, CheckEdges));
    target.bins = Bins::Edges(edges);
  }
  HistogramOperands operands{.targets = {&target, 1}};
  UPSWEEP_ASSIGN_OR_RETURN(operands.input, call.View("input", given.input));
  UPSWEEP_RETURN_IF_ERROR(call.Optional("weights", given.weights, operands.weights));
  UPSWEEP_ASSIGN_OR_RETURN(const HistogramShapes shapes, ShapesOf(options, operands, target));
  UPSWEEP_ASSIGN_OR_RETURN(target.counts,
                           call.Dense<int64_t>("counts", given.counts, shapes.counts));
  UPSWEEP_ASSIGN_OR_RETURN(target.edges, call.Dense<double>("edges", given.edges, shapes.edges));
  UPSWEEP_ASSIGN_OR_RETURN(target.outliers,
                           call.Dense<int64_t>("outliers", given.outliers, shapes.outliers));
  if (operands.weights) {
    UPSWEEP_ASSIGN_OR_RETURN(target.weight_sums,
                             call.Dense<double>("sums", given.sums, shapes.counts));
  }
  UPSWEEP_ASSIGN_OR_RETURN(int64_t* flaw, call.Dense<int64_t>("flaw", given.flaw, {}));
  target.collapse = reinterpret_cast<uint64_t*>(flaw);
  if (state == nullptr) return Histogram(options, operands, call.environment());

  UPSWEEP_RETURN_IF_ERROR(CheckCanResume(call));
  const HistogramForm form{options, {target}, false, operands.weights.has_value(), shapes.rows};
  UPSWEEP_ASSIGN_OR_RETURN(HistogramState all, HistogramState::Open(form, Given(state->from)));
  std::vector<ExactSum> sums(operands.weights ? Product(shapes.counts) : 0);
  target.exact_sums = sums.data();
  UPSWEEP_RETURN_IF_ERROR(Histogram(options, operands, call.environment()));
  const Link link{call.environment(), call, call};
  UPSWEEP_RETURN_IF_ERROR(all.Add(operands.targets, nullptr, link));
  return Keep(all, *state, link);
}

absl::Status RunQuantile(const UpsweepQuantile& given, Call& call) {
  if (given.method < 0 || given.method > static_cast<int>(QuantileMethod::kInvertedCdf))
    return Invalid("method: it is not known");
  UPSWEEP_ASSIGN_OR_RETURN(const auto q, call.List<double>("q", given.q, CheckQuantiles));
  QuantileOperands operands{.q = {q.data(), DType::kF64, {std::ssize(q)}}};
  UPSWEEP_ASSIGN_OR_RETURN(operands.input, call.View("input", given.input));
  UPSWEEP_ASSIGN_OR_RETURN(operands.output, call.View("output", given.output));
  UPSWEEP_RETURN_IF_ERROR(call.Optional("weights", given.weights, operands.weights));
  if (operands.weights) {
    UPSWEEP_ASSIGN_OR_RETURN(int64_t* flaw, call.Dense<int64_t>("flaw", given.flaw, {}));
    UPSWEEP_RETURN_IF_ERROR(FillBytes(flaw, 0xff, sizeof(*flaw), call.environment()));
    operands.flaw = reinterpret_cast<uint64_t*>(flaw);
  }
  return Quantile({static_cast<int>(given.axis), static_cast<QuantileMethod>(given.method),
                   given.skip_nan != 0},
                  operands, call.environment());
}

absl::Status RunTerm(const UpsweepTerm& given, Call& call) {
  TermOperands operands;
  UPSWEEP_ASSIGN_OR_RETURN(operands.factor, call.View("factor", given.factor));
  UPSWEEP_ASSIGN_OR_RETURN(operands.output, call.View("output", given.output));
  UPSWEEP_RETURN_IF_ERROR(call.Optional("scale", given.scale, operands.scale));
  UPSWEEP_RETURN_IF_ERROR(call.Optional("exponent", given.exponent, operands.exponent));
  return Term({static_cast<int>(given.axis), static_cast<int>(given.lag), given.fill}, operands,
              call.environment());
}

absl::Status RunGradients(const UpsweepGradients& given, Call& call) {
  GradientOperands operands;
  UPSWEEP_ASSIGN_OR_RETURN(operands.gradient, call.View("gradient", given.gradient));
  UPSWEEP_ASSIGN_OR_RETURN(operands.coefficients, call.View("coefficient", given.coefficients));
  UPSWEEP_ASSIGN_OR_RETURN(operands.results, call.View("results", given.results));
  UPSWEEP_ASSIGN_OR_RETURN(operands.for_input, call.View("for_input", given.for_input));
  UPSWEEP_ASSIGN_OR_RETURN(operands.for_coefficients,
                           call.View("for_coefficients", given.for_coefficients));
  return RecurrenceGradients(static_cast<int>(given.axis), given.reverse != 0, operands,
                             call.environment());
}

}  // namespace
}  // namespace upsweep::runtime

namespace runtime = upsweep::runtime;

int UpsweepInterfaceVersion() { return kUpsweepInterface; }

UpsweepStatus UpsweepRunScan(const UpsweepScan* scan) { return UpsweepResumeScan(scan, nullptr); }

UpsweepStatus UpsweepResumeScan(const UpsweepScan* scan, UpsweepState* state) {
  return runtime::Call::Run(scan->context, scan->input,
                            std::bind_front(runtime::RunScan, *scan, state));
}

UpsweepStatus UpsweepRunHistogram(const UpsweepHistogram* histogram) {
  return UpsweepResumeHistogram(histogram, nullptr);
}

UpsweepStatus UpsweepResumeHistogram(const UpsweepHistogram* histogram, UpsweepState* state) {
  return runtime::Call::Run(histogram->context, histogram->input,
                            std::bind_front(runtime::RunHistogram, *histogram, state));
}

UpsweepStatus UpsweepRunQuantile(const UpsweepQuantile* quantile) {
  return runtime::Call::Run(quantile->context, quantile->input,
                            std::bind_front(runtime::RunQuantile, *quantile));
}

UpsweepStatus UpsweepRunTerm(const UpsweepTerm* term) {
  return runtime::Call::Run(term->context, term->factor, std::bind_front(runtime::RunTerm, *term));
}

UpsweepStatus UpsweepRunGradients(const UpsweepGradients* gradients) {
  return runtime::Call::Run(gradients->context, gradients->gradient,
                            std::bind_front(runtime::RunGradients, *gradients));
}
