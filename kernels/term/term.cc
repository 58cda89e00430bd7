#include "upsweep/kernels/term/term.h"

#include "upsweep/kernels/rounding.h"
#include "upsweep/kernels/scan.h"
#include "upsweep/kernels/slabs.h"
#include "upsweep/kernels/status_macros.h"
#include "upsweep/kernels/term/work.h"

namespace upsweep::kernels {

absl::Status Term(const TermOptions& options, const TermOperands& operands,
                  const Environment& environment) {
  const DefaultRounding rounding;
  const auto& [factor, scale, exponent, output] = operands;
  UPSWEEP_RETURN_IF_ERROR(CheckDense("factor", factor, factor.shape));
  if (scale) UPSWEEP_RETURN_IF_ERROR(CheckDense("scale", *scale, factor.shape));
  if (exponent) UPSWEEP_RETURN_IF_ERROR(CheckDense("exponent", *exponent, factor.shape));
  UPSWEEP_RETURN_IF_ERROR(CheckDense("output", output, factor.shape));
  if (!IsFloat(output.dtype)) return Invalid("output: it must be a float");
  if (options.lag < -1 || options.lag > 1) return Invalid("lag: it must be -1, 0 or 1");
  UPSWEEP_ASSIGN_OR_RETURN(const AxisShapes slabs, SplitAt(factor.shape, options.axis));
  const auto elements = [](const std::optional<ConstView>& view) {
    return view ? TermWork::Elements{view->data, view->dtype} : TermWork::Elements{};
  };
  return RunBatches(
      slabs.size(),
      TermWork{elements(factor), elements(scale), elements(exponent), output.data, output.dtype,
               slabs.size(), slabs.length * slabs.inner, options.lag * slabs.inner, options.fill},
      environment);
}

absl::Status RecurrenceGradients(int axis, bool reverse, const GradientOperands& operands,
                                 const Environment& environment) {
  const auto& [gradient, coefficients, results, for_input, for_coefficients] = operands;
  UPSWEEP_RETURN_IF_ERROR(CheckDense("results", results, gradient.shape));
  UPSWEEP_RETURN_IF_ERROR(CheckDense("for_input", for_input, gradient.shape));
  UPSWEEP_RETURN_IF_ERROR(CheckDense("for_coefficients", for_coefficients, gradient.shape));
  if (for_input.dtype != results.dtype || for_coefficients.dtype != results.dtype)
    return Invalid("for_input and for_coefficients must have the results' type");
  const bool at_once = environment.backend == Backend::kCuda;
  UPSWEEP_RETURN_IF_ERROR(Scan(Operator::kRecurrence,
                               {.axis = axis, .reverse = !reverse, .lagged = true},
                               {.input = gradient,
                                .coefficients = coefficients,
                                .output = for_input,
                                .factors = results.data,
                                .products = at_once ? for_coefficients.data : nullptr},
                               environment));
  if (at_once) return absl::OkStatus();
  return Term({axis, reverse ? 1 : -1},
              {.factor = results, .scale = for_input, .output = for_coefficients}, environment);
}

}  // namespace upsweep::kernels
