#include "upsweep/kernels/elementwise/elementwise.h"

#include <algorithm>
#include <array>

#include "upsweep/kernels/copy.h"
#include "upsweep/kernels/elementwise/work.h"
#include "upsweep/kernels/rounding.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::kernels {
namespace {

// Whether NumPy casts one to the other "safely".
bool Holds(DType wide, DType narrow) {
  if (wide == narrow || narrow == DType::kBool || wide == DType::kF64) return true;
  if (wide == DType::kBool || SizeOf(wide) <= SizeOf(narrow)) return false;
  return IsFloat(wide) || (!IsFloat(narrow) && (IsUnsigned(narrow) || !IsUnsigned(wide)));
}

absl::StatusOr<DType> ResultTypeOf(const ElementwiseOptions& options, DType common) {
  const Function function = options.function;
  if (function == Function::kCast) return *options.dtype;
  if (Compares(function)) return DType::kBool;
  if (function == Function::kDivide && !IsFloat(common)) return DType::kF64;
  const bool on_bits =
      function == Function::kAnd || function == Function::kOr || function == Function::kNot;
  if (on_bits && IsFloat(common))
    return Invalid("function: and, or and not take bools and integers, not ", Name(common));
  if (common == DType::kBool && (function == Function::kSubtract || function == Function::kNegate))
    return Invalid("function: bools have no difference or sign; cast them, or use not");
  return common;
}

absl::Status Broadcast(const char* name, const Shape& own, Shape& shape) {
  const Shape before = shape;
  shape.insert(shape.begin(), std::max(own.size(), shape.size()) - shape.size(), 1);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    int64_t& extent = shape[shape.size() - own.size() + axis];
    if (extent == 1) extent = own[axis];
    if (own[axis] != 1 && own[axis] != extent)
      return Invalid(name, ": shape ", ToString(own), " does not broadcast with ",
                     ToString(before));
  }
  return absl::OkStatus();
}

absl::Status CheckGiven(const char* name, bool is_given, bool is_needed) {
  if (is_given == is_needed) return absl::OkStatus();
  return Invalid(name, is_needed ? ": the function needs it" : ": the function takes none");
}

// Bools' sums and products are logical, and a cast to bool compares with 0.
Function AsComputed(Function function, DType dtype) {
  if (dtype != DType::kBool) return function;
  if (function == Function::kAdd) return Function::kOr;
  if (function == Function::kMultiply) return Function::kAnd;
  return function == Function::kCast ? Function::kNotEqual : function;
}

uint32_t OutcomesOf(Function function) {
  constexpr std::array<uint32_t, 6> kOutcomes = {0b0001, 0b0011, 0b0100, 0b0110, 0b0010, 0b1101};
  return Compares(function)
             ? kOutcomes[static_cast<int>(function) - static_cast<int>(Function::kLess)]
             : 0;
}

}  // namespace

DType CommonType(DType a, DType b) {
  if (Holds(a, b)) return a;
  if (Holds(b, a)) return b;
  constexpr std::array kWider = {DType::kI16, DType::kI32, DType::kI64, DType::kF32, DType::kF64};
  return *std::ranges::find_if(kWider,
                               [&](DType wide) { return Holds(wide, a) && Holds(wide, b); });
}

absl::StatusOr<ElementwiseForm> FormOf(const ElementwiseOptions& options,
                                       const ElementwiseOperands& operands) {
  const Function function = options.function;
  const auto& [input, other, condition, output, flaw, first_position] = operands;
  const bool is_unary =
      function == Function::kNot || function == Function::kNegate || function == Function::kCast;
  UPSWEEP_RETURN_IF_ERROR(CheckGiven("other", other.has_value(), !is_unary));
  UPSWEEP_RETURN_IF_ERROR(
      CheckGiven("condition", condition.has_value(), function == Function::kWhere));
  UPSWEEP_RETURN_IF_ERROR(
      CheckGiven("dtype", options.dtype.has_value(), function == Function::kCast));
  if (condition && condition->dtype != DType::kBool)
    return Invalid("condition: it is ", Name(condition->dtype), ", but must be bool");

  ElementwiseForm form{.shape = input.shape};
  if (other) UPSWEEP_RETURN_IF_ERROR(Broadcast("other", other->shape, form.shape));
  if (condition) UPSWEEP_RETURN_IF_ERROR(Broadcast("condition", condition->shape, form.shape));
  const absl::Status status = CountElements(form.shape).status();
  if (!status.ok()) return Invalid("the output's ", status.message());
  const DType common = CommonType(input.dtype, other.value_or(input).dtype);
  UPSWEEP_ASSIGN_OR_RETURN(form.dtype, ResultTypeOf(options, common));
  const bool computes = function <= Function::kMultiply || function == Function::kNegate ||
                        (function == Function::kCast && !Holds(form.dtype, common));
  form.can_overflow = computes && !IsFloat(form.dtype) && form.dtype != DType::kBool &&
                      (!options.wrap || IsFloat(common));
  return form;
}

absl::Status Elementwise(const ElementwiseOptions& options, const ElementwiseOperands& operands,
                         const Environment& environment) {
  const DefaultRounding rounding;
  UPSWEEP_ASSIGN_OR_RETURN(const ElementwiseForm form, FormOf(options, operands));
  UPSWEEP_RETURN_IF_ERROR(CheckDense("output", operands.output, form.shape));
  if (operands.output.dtype != form.dtype) return Invalid("output: it must be ", Name(form.dtype));
  if (form.can_overflow && operands.flaw == nullptr) return Invalid("flaw: it is required");

  const Function function = AsComputed(options.function, form.dtype);
  ElementwisePlan plan{.function = function,
                       .outcomes = OutcomesOf(function),
                       .output = operands.output.data,
                       .dtype = form.dtype,
                       .range = RangeOf(form.dtype),
                       .flaw = form.can_overflow ? operands.flaw : nullptr,
                       .first_position = operands.first_position};
  const std::array<std::optional<ConstView>, 3> views = {operands.input, operands.other,
                                                         operands.condition};
  constexpr std::array kNames = {"input", "other", "condition"};
  std::array<Shape, 3> strides;
  for (size_t i = 0; i < views.size(); ++i) {
    if (views[i]) UPSWEEP_RETURN_IF_ERROR(CheckView(kNames[i], *views[i]));
    strides[i] = BroadcastStrides(views[i].value_or(operands.input), form.shape.size());
  }
  plan.extents = MergeAxes(form.shape, absl::MakeSpan(strides));
  if (plan.extents.rank == 0) plan.extents = {1, {1}};
  const std::array targets = {&plan.input, &plan.other, &plan.condition};
  for (size_t i = 0; i < views.size(); ++i) {
    if (!views[i]) continue;
    *targets[i] = {const_cast<void*>(views[i]->data), views[i]->dtype};
    std::ranges::copy(strides[i], targets[i]->strides);
    targets[i]->step = targets[i]->strides[plan.extents.rank - 1];
  }

  const DType input = operands.input.dtype;
  const DType other = operands.other.value_or(operands.input).dtype;
  const int64_t count = Product(form.shape);
  const auto is_narrow = [](DType dtype) { return IsFloat(dtype) && dtype != DType::kF64; };
  if (form.dtype == DType::kF32 && is_narrow(input) && is_narrow(other))
    return RunBatches(count, FloatWork<float>{plan}, environment);
  if (IsFloat(input) || IsFloat(other) || (IsFloat(form.dtype) && function != Function::kCast))
    return RunBatches(count, FloatWork<double>{plan}, environment);
  return RunBatches(count, IntegerWork{plan, Signedness(input), Signedness(other)}, environment);
}

absl::StatusOr<Buffer> Converted(const ConstView& view, const Shape& shape, DType dtype,
                                 const Environment& environment) {
  UPSWEEP_ASSIGN_OR_RETURN(Buffer dense,
                           Buffer::Allocate(Product(shape) * SizeOf(dtype), environment));
  UPSWEEP_RETURN_IF_ERROR(
      Elementwise({Function::kCast, dtype},
                  {.input = {view.data, view.dtype, shape, BroadcastStrides(view, shape.size())},
                   .output = {dense.data(), dtype, shape}},
                  environment));
  return dense;
}

}  // namespace upsweep::kernels
