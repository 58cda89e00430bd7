#include "upsweep/kernels/scan/planner.h"

#include <algorithm>
#include <array>
#include <optional>

#include "upsweep/kernels/copy.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::kernels {
namespace {

absl::Status CheckCoefficients(const ConstView& view, const Shape& input) {
  UPSWEEP_RETURN_IF_ERROR(CheckView("coefficients", view));
  if (!IsFloat(view.dtype)) {
    return Invalid("coefficients: dtype ", Name(view.dtype), " is not a float type");
  }
  if (!BroadcastsTo(view.shape, input)) {
    return Invalid("coefficients: shape ", ToString(view.shape),
                   " does not broadcast to the input's ", ToString(input));
  }
  return absl::OkStatus();
}

absl::Status CheckInit(const ConstView& view, const ScanShapes& shapes, DType result) {
  UPSWEEP_RETURN_IF_ERROR(CheckView("init", view));
  if (Product(view.shape) != 1 && view.shape != shapes.totals &&
      view.shape != Shape{shapes.lines}) {
    return Invalid("init: shape ", ToString(view.shape), " is neither one value nor one for each ",
                   "line, which would be ", ToString(shapes.totals));
  }
  if (!IsRowMajor(view)) return Invalid("init: it must be row-major");
  if (IsFloat(view.dtype) && !IsFloat(result)) {
    return Invalid("init: dtype ", Name(view.dtype), " does not suit an integer scan");
  }
  return absl::OkStatus();
}

absl::Status CheckDestination(const char* name, const MutableView& view, const Shape& shape) {
  UPSWEEP_RETURN_IF_ERROR(CheckView(name, view, shape));
  if (Broadcasts(shape, view.strides)) {
    return Invalid(name, ": strides ", ToString(view.strides), " put results on each other");
  }
  return absl::OkStatus();
}

absl::Status CheckResults(const ScanOperands& operands, const ScanShapes& shapes) {
  if (!operands.output && !operands.totals) return Invalid("output: neither it nor totals is set");
  if (operands.output) {
    UPSWEEP_RETURN_IF_ERROR(CheckDestination("output", *operands.output, shapes.output));
  }
  if (operands.indices) {
    if (!operands.output) return Invalid("indices: they go with an output, not with totals alone");
    if (operands.indices->dtype != DType::kI64) {
      return Invalid("indices: dtype ", Name(operands.indices->dtype), " should be i64");
    }
    UPSWEEP_RETURN_IF_ERROR(CheckDestination("indices", *operands.indices, shapes.output));
  }
  if (operands.totals) {
    UPSWEEP_RETURN_IF_ERROR(CheckView("totals", *operands.totals, shapes.totals));
    if (!IsRowMajor(*operands.totals)) return Invalid("totals: they must be row-major");
    if (operands.totals->dtype != ResultType(operands)) {
      return Invalid("totals: dtype ", Name(operands.totals->dtype), " is not the output's");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckPiece(const ScanOptions& options, const ScanOperands& operands) {
  const ScanPiece& piece = operands.piece;
  if (piece.position < 0 || piece.first_index < 0) {
    return Invalid("piece: position ", piece.position, " or first_index ", piece.first_index,
                   " is negative");
  }
  if (piece.position > 0 && piece.carry_in == nullptr) {
    return Invalid("piece: position ", piece.position, " needs a carry_in");
  }
  if (piece.carry_in != nullptr && (operands.init || options.include_initial)) {
    return Invalid("piece: only the first piece may have init or include_initial");
  }
  if (piece.carry_in != nullptr && piece.carry_in == piece.carry_out) {
    return Invalid("piece: carry_in and carry_out are the same memory");
  }
  if ((piece.carry_in != nullptr || piece.carry_out != nullptr) && !operands.offsets.empty()) {
    return Invalid("piece: a carry does not go with offsets");
  }
  return absl::OkStatus();
}

// The addresses that a view reaches: [begin, end).
struct Reach {
  const std::byte* begin = nullptr;
  const std::byte* end = nullptr;
};

Reach ReachOf(const ConstView& view) {
  if (Product(view.shape) == 0) return {};
  const auto* data = static_cast<const std::byte*>(view.data);
  Reach reach{data, data + SizeOf(view.dtype)};
  const Shape strides = view.StridesOrDefault();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    (strides[axis] < 0 ? reach.begin : reach.end) +=
        strides[axis] * (view.shape[axis] - 1) * SizeOf(view.dtype);
  }
  return reach;
}

// Whether writing `result` could destroy an element of `source` that is yet to be read.
bool Endangers(const std::optional<MutableView>& result, const ConstView& source, bool shifted) {
  if (!result) return false;
  if (!shifted && result->data == source.data && result->shape == source.shape &&
      SizeOf(result->dtype) == SizeOf(source.dtype) &&
      result->StridesOrDefault() == source.StridesOrDefault()) {
    return false;
  }
  const Reach a = ReachOf(*result);
  const Reach b = ReachOf(source);
  return std::less<>()(a.begin, b.end) && std::less<>()(b.begin, a.end);
}

// Points `operand` at a copy of `source` if the results endanger it.
absl::StatusOr<Buffer> Protect(const ConstView& source, const ScanOperands& operands, bool shifted,
                               const Environment& environment, Operand& operand) {
  if (!Endangers(operands.output, source, shifted) &&
      !Endangers(operands.indices, source, shifted)) {
    return Buffer();
  }
  const Reach reach = ReachOf(source);
  UPSWEEP_ASSIGN_OR_RETURN(Buffer copy, Buffer::Allocate(reach.end - reach.begin, environment));
  UPSWEEP_RETURN_IF_ERROR(CopyBytes(copy.data(), reach.begin, copy.size(), environment));
  operand.data = copy.data() + (static_cast<const std::byte*>(source.data) - reach.begin);
  return copy;
}

void LayOut(const ScanOperands& operands, int axis, ScanPlan& plan) {
  const std::array<std::optional<ConstView>, 4> views = {operands.input, operands.coefficients,
                                                         operands.output, operands.indices};
  const std::array targets = {&plan.input, &plan.coefficients, &plan.output, &plan.indices};
  Shape shape = operands.input.shape.empty() ? Shape{1} : operands.input.shape;
  std::array<Shape, 4> strides;
  const ConstView absent;
  for (size_t i = 0; i < views.size(); ++i) {
    const ConstView& view = views[i] ? *views[i] : absent;
    strides[i] = BroadcastStrides(view, shape.size());
    *targets[i] = {const_cast<void*>(view.data), view.dtype,
                   plan.reverse ? -strides[i][axis] : strides[i][axis]};
  }
  shape[axis] = 1;
  plan.strand_extents = MergeAxes(shape, absl::MakeSpan(strides));
  for (size_t i = 0; i < views.size(); ++i) std::ranges::copy(strides[i], targets[i]->strides);
}

}  // namespace

DType ResultType(const ScanOperands& operands) {
  if (operands.output) return operands.output->dtype;
  return operands.totals ? operands.totals->dtype : operands.input.dtype;
}

absl::StatusOr<ScanShapes> CheckOperands(const ScanOptions& options, const ScanOperands& operands) {
  UPSWEEP_RETURN_IF_ERROR(CheckView("input", operands.input));
  UPSWEEP_ASSIGN_OR_RETURN(ScanShapes shapes,
                           ShapesOf(operands.input.shape, options, std::ssize(operands.offsets)));
  UPSWEEP_RETURN_IF_ERROR(CheckResults(operands, shapes));
  if (operands.coefficients) {
    UPSWEEP_RETURN_IF_ERROR(CheckCoefficients(*operands.coefficients, operands.input.shape));
  }
  if (operands.init) {
    UPSWEEP_RETURN_IF_ERROR(CheckInit(*operands.init, shapes, ResultType(operands)));
  }
  UPSWEEP_RETURN_IF_ERROR(CheckPiece(options, operands));
  return shapes;
}

absl::Status CheckValueTypes(const ScanOperands& operands, bool floats, bool has_indices,
                             bool takes_coefficients) {
  const DType result = ResultType(operands);
  if (IsFloat(result) != floats || (IsFloat(operands.input.dtype) && !floats)) {
    return Invalid("dtype: an operator on ", floats ? "f64" : "integers", " cannot turn ",
                   Name(operands.input.dtype), " into ", Name(result));
  }
  if (operands.indices && !has_indices) return Invalid("indices: the operator has none");
  if (operands.coefficients.has_value() != takes_coefficients) {
    return Invalid("coefficients: the operator ", takes_coefficients ? "needs them" : "takes none");
  }
  return absl::OkStatus();
}

absl::StatusOr<PreparedScan> PrepareScan(const ScanOptions& options, const ScanOperands& operands,
                                         const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(const ScanShapes shapes, CheckOperands(options, operands));
  PreparedScan prepared{{
      .strands = shapes.outer * shapes.inner,
      .inner = shapes.inner,
      .length = shapes.length,
      .segments = shapes.segments,
      .offsets =
          operands.offsets.empty() || shapes.segments == 1 ? nullptr : operands.offsets.data(),
      .reverse = options.reverse,
      .index_step = options.reverse && operands.indices ? -1 : 1,
      .shift = operands.output && (options.exclusive || options.include_initial) ? 1 : 0,
      .extra = operands.output && options.include_initial ? 1 : 0,
      .position = operands.piece.position,
      .first_index = operands.piece.first_index,
      .carry_in = operands.piece.carry_in,
      .carry_out = operands.piece.carry_out,
      .factors = operands.factors,
      .products = operands.products,
      .overflow = options.wrap ? nullptr : operands.overflow,
  }};
  ScanPlan& plan = prepared.plan;
  LayOut(operands, shapes.axis, plan);
  if (operands.init) {
    plan.init = {const_cast<void*>(operands.init->data), operands.init->dtype,
                 Product(operands.init->shape) == 1 ? 0 : 1};
  }
  if (operands.totals) plan.totals = {operands.totals->data, operands.totals->dtype, 1};
  // There may be a vast number of empty lines with nothing to write.
  if (plan.length + plan.extra == 0 && !operands.totals && plan.carry_out == nullptr) {
    plan.strands = 0;
  }

  if (operands.overflow != nullptr) {
    UPSWEEP_RETURN_IF_ERROR(FillBytes(operands.overflow, 0xff, sizeof(uint64_t), environment));
  }
  if (operands.dry_run) {
    plan.output.data = plan.indices.data = nullptr;
    return prepared;
  }
  const bool shifted = plan.shift != 0;
  UPSWEEP_ASSIGN_OR_RETURN(prepared.input_copy,
                           Protect(operands.input, operands, shifted, environment, plan.input));
  if (operands.coefficients) {
    UPSWEEP_ASSIGN_OR_RETURN(
        prepared.coefficients_copy,
        Protect(*operands.coefficients, operands, shifted, environment, plan.coefficients));
  }
  return prepared;
}

}  // namespace upsweep::kernels
