#include "upsweep/kernels/scan.h"

#include <algorithm>
#include <limits>
#include <variant>

#include "upsweep/kernels/rounding.h"
#include "upsweep/kernels/scan/operators/accumulators.h"
#include "upsweep/kernels/scan/planner.h"
#include "upsweep/kernels/scan/shard.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::kernels {
namespace {

// What depends on the operator. The planner checks the rest.
absl::Status CheckOperator(Operator op, const ScanOptions& options, const ScanOperands& operands) {
  if (static_cast<size_t>(op) >= kOperators.size()) {
    return Invalid("op: ", static_cast<int>(op), " is no operator");
  }
  const OperatorTraits& traits = TraitsOf(op);
  UPSWEEP_RETURN_IF_ERROR(CheckOutputType(op, operands.input.dtype, ResultType(operands)));
  if (operands.indices && !traits.has_indices) {
    return Invalid("indices: ", traits.name, " has none; min and max do");
  }
  const int factors = int{options.coefficient.has_value()} + int{operands.coefficients.has_value()};
  if (factors != int{traits.takes_coefficient}) {
    return Invalid("coefficient: ", traits.name,
                   traits.takes_coefficient ? " needs either one number or one tensor of them"
                                            : " takes none");
  }
  if (options.alpha.has_value() != traits.takes_alpha) {
    return Invalid("alpha: ", traits.name, traits.takes_alpha ? " needs it" : " takes none");
  }
  if (options.adjust && !traits.takes_alpha) return Invalid("adjust: it is only for ewma");
  if (options.lagged && (!operands.coefficients || operands.init || operands.totals ||
                         options.exclusive || options.include_initial || options.skip_nan ||
                         operands.piece.carry_in != nullptr || operands.piece.carry_out != nullptr))
    return Invalid("lagged: it is only for a plain recurrence with a tensor of coefficients");
  const double alpha = options.alpha.value_or(1);
  const bool in_range = alpha > 0 && alpha <= 1;
  return in_range ? absl::OkStatus() : Invalid("alpha: ", alpha, " must be above 0 and at most 1");
}

}  // namespace

DType DefaultOutputType(Operator op, DType input) {
  const Promotion promotion = TraitsOf(op).promotion;
  if (IsFloat(input) || promotion == Promotion::kKeeps) return input;
  if (promotion == Promotion::kToFloat) return DType::kF64;
  return IsUnsigned(input) ? DType::kU64 : DType::kI64;
}

absl::Status CheckOutputType(Operator op, DType input, DType output) {
  if (IsFloat(output) || output == DefaultOutputType(op, input)) return absl::OkStatus();
  const bool floats_only = IsFloat(DefaultOutputType(op, input));
  if (!floats_only && output != DType::kBool) return absl::OkStatus();
  return Invalid("dtype: the ", TraitsOf(op).name, " of ", Name(input), " cannot be ", Name(output),
                 floats_only ? "; choose a float type" : "; choose an integer or float type");
}

DType AccumulatorType(Operator op, DType input, DType output) {
  if (IsFloat(output)) return DType::kF64;
  const DType decides = TraitsOf(op).promotion == Promotion::kKeeps ? input : output;
  return decides == DType::kU64 ? DType::kU64 : DType::kI64;
}

absl::StatusOr<ScanShapes> ShapesOf(const Shape& input, const ScanOptions& options,
                                    int64_t offset_count) {
  UPSWEEP_RETURN_IF_ERROR(CountElements(input).status());
  const Shape shape = input.empty() ? Shape{1} : input;
  const int rank = static_cast<int>(shape.size());
  if (options.axis < -rank || options.axis >= rank) {
    return Invalid("axis: ", options.axis, " is out of range for shape ", ToString(input),
                   "; it must be from ", -rank, " to ", rank - 1);
  }
  if (options.exclusive && options.include_initial) {
    return Invalid("include_initial: it does not go with exclusive");
  }
  const int axis = options.axis < 0 ? options.axis + rank : options.axis;
  ScanShapes shapes{
      .axis = axis,
      .outer = Product(Shape(shape.begin(), shape.begin() + axis)),
      .length = shape[axis],
      .inner = Product(Shape(shape.begin() + axis + 1, shape.end())),
      .segments = offset_count == 0 ? 1 : offset_count - 1,
      .output = options.include_initial ? shape : input,
      .totals = shape,
  };
  if (options.include_initial) shapes.output[axis] += shapes.segments;
  if (offset_count == 0) {
    shapes.totals.erase(shapes.totals.begin() + axis);
  } else {
    shapes.totals[axis] = shapes.segments;
  }
  // A line's number and a position in it must fit the overflow word together.
  if (!CountElements(shapes.output).ok() || !CountElements(shapes.totals).ok() ||
      Int128{Product(shapes.totals)} * (shapes.length + 1) > std::numeric_limits<uint64_t>::max()) {
    return Invalid("input: shape ", ToString(input), " in ", shapes.segments,
                   " segments gives results that are too large");
  }
  shapes.lines = Product(shapes.totals);
  return shapes;
}

absl::Status CheckOffsets(std::span<const int64_t> offsets, int64_t length) {
  if (offsets.empty()) return Invalid("offsets: there are none; they must start with 0");
  if (offsets.front() != 0) return Invalid("offsets: the first is ", offsets.front(), ", not 0");
  const auto drop = std::ranges::is_sorted_until(offsets);
  if (drop != offsets.end()) {
    return Invalid("offsets: entry ", drop - offsets.begin(), " is ", *drop, ", less than the ",
                   *(drop - 1), " before it");
  }
  if (offsets.back() != length) {
    return Invalid("offsets: the last is ", offsets.back(), ", but the axis has length ", length);
  }
  return absl::OkStatus();
}

absl::Status CheckScan(Operator op, const ScanOptions& options, const ScanOperands& operands) {
  const DefaultRounding rounding;
  UPSWEEP_RETURN_IF_ERROR(CheckOperands(options, operands).status());
  return CheckOperator(op, options, operands);
}

absl::Status Scan(Operator op, const ScanOptions& options, const ScanOperands& operands,
                  const Environment& environment) {
  const DefaultRounding rounding;
  UPSWEEP_RETURN_IF_ERROR(CheckOperator(op, options, operands));
  if (operands.products != nullptr &&
      (!options.lagged || operands.factors == nullptr || !operands.offsets.empty() ||
       environment.backend == Backend::kCpu))
    return Invalid("products: they need factors, and a lagged recurrence on a GPU without offsets");
  const DType result = ResultType(operands);
  if (!IsFloat(result) && !options.wrap && operands.overflow == nullptr) {
    return Invalid("overflow: an integer scan needs the word, unless it wraps");
  }
  const bool has_carry = operands.piece.carry_in != nullptr || operands.piece.carry_out != nullptr;
  const Accumulator accumulator =
      MakeAccumulator(op, {.input = operands.input.dtype,
                           .output = result,
                           .skip_nan = options.skip_nan,
                           .wrap = options.wrap,
                           .only_values = !operands.indices && !has_carry,
                           .has_start = operands.init || operands.piece.carry_in != nullptr,
                           .has_coefficients = operands.coefficients.has_value(),
                           .coefficient = options.coefficient.value_or(1),
                           .alpha = options.alpha.value_or(1),
                           .adjust = options.adjust,
                           .lagged = options.lagged});
  UPSWEEP_ASSIGN_OR_RETURN(const PreparedScan prepared,
                           PrepareScan(options, operands, environment));
  if (environment.backend == Backend::kCpu) {
    return RunAccumulator<Backend::kCpu>(accumulator, prepared.plan, environment);
  }
#if UPSWEEP_HAS_CUDA
  return RunAccumulator<Backend::kCuda>(accumulator, prepared.plan, environment);
#else
  return NoCudaError();
#endif
}

int64_t ScanScratchBytes(const ScanShapes& shapes) {
  // The largest user is the GPU's record for each 256 elements of a long line, of up to 64 bytes.
  // A piece may start just before the end of the first 256.
  const int64_t length = shapes.length + (shapes.length > 256 ? 256 : 0);
  // With offsets, it also takes a word for each 128 elements of one strand.
  const int64_t slots = shapes.segments > 1 ? shapes.length / 128 : 0;
  return shapes.outer * shapes.inner * length / 4 + 8 * slots + 1024;
}

size_t CarryBytes(Operator op, DType input, DType output, const ScanOptions& options) {
  return std::visit(
      []<class Op>(const Op&) { return sizeof(Carry<Op>); },
      MakeAccumulator(op, {.input = input, .output = output, .adjust = options.adjust}));
}

std::optional<Overflow> FindOverflow(uint64_t word, const ScanShapes& shapes) {
  if (word == std::numeric_limits<uint64_t>::max()) return std::nullopt;
  const auto slots = static_cast<uint64_t>(shapes.length) + 1;
  return Overflow{static_cast<int64_t>(word / slots), static_cast<int64_t>(word % slots) - 1};
}

absl::Status OverflowError(const Overflow& found, Operator op, DType output,
                           const ScanOptions& options, const ScanShapes& shapes,
                           std::span<const int64_t> offsets) {
  const char* advice = "; ask for a wider dtype, or for wrap";
  if (found.position < 0) {
    return absl::OutOfRangeError(
        absl::StrCat("the init of line ", found.line, " does not fit ", Name(output), advice));
  }
  int64_t length = shapes.length;
  if (!offsets.empty()) {
    const int64_t segment = found.line / shapes.inner % shapes.segments;
    length = offsets[segment + 1] - offsets[segment];
  }
  // Like indices, the position is in the input's coordinates.
  const int64_t position = options.reverse ? length - 1 - found.position : found.position;
  return absl::OutOfRangeError(absl::StrCat("the ", TraitsOf(op).name, " does not fit ",
                                            Name(output), " at position ", position, " of line ",
                                            found.line, advice));
}

}  // namespace upsweep::kernels
