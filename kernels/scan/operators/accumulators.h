// The table from an operator and its types to the code that computes it.

#ifndef UPSWEEP_KERNELS_SCAN_OPERATORS_ACCUMULATORS_H_
#define UPSWEEP_KERNELS_SCAN_OPERATORS_ACCUMULATORS_H_

#include <variant>

#include "upsweep/kernels/scan.h"
#include "upsweep/kernels/scan/operators/adjusted_ewma.h"
#include "upsweep/kernels/scan/operators/ewma.h"
#include "upsweep/kernels/scan/operators/extremum.h"
#include "upsweep/kernels/scan/operators/lagged_recurrence.h"
#include "upsweep/kernels/scan/operators/logsumexp.h"
#include "upsweep/kernels/scan/operators/prod.h"
#include "upsweep/kernels/scan/operators/recurrence.h"
#include "upsweep/kernels/scan/operators/sum.h"

namespace upsweep::kernels {

// Looking for NaN is a large part of a cheap operator's work, so there it is a template argument.
using Accumulator =
    std::variant<FloatSum<false>, IntegerSum, FloatProd<false>, IntegerProd, FloatExtremum,
                 IntegerExtremum, LogSumExp<NarrowExpSum>, LogSumExp<WideExpSum>, Recurrence<false>,
                 FloatSum<true>, Recurrence<true>, FloatProd<true>, Ewma<false>, AdjustedEwma,
                 LaggedRecurrence, PlainFloatExtremum<false>, PlainFloatExtremum<true>, Ewma<true>>;

inline Accumulator MakeAccumulator(Operator op, const OperatorConfig& config) {
  const bool floats = IsFloat(config.output);
  const Direction direction = op == Operator::kMin ? Direction::kMin : Direction::kMax;
  switch (op) {
    case Operator::kSum:
      if (!floats) return IntegerSum(config);
      return config.skip_nan ? Accumulator(FloatSum<true>()) : FloatSum<false>();
    case Operator::kProd:
      if (!floats) return IntegerProd(config);
      return config.skip_nan ? Accumulator(FloatProd<true>()) : FloatProd<false>();
    case Operator::kMin:
    case Operator::kMax:
      if (!floats) return IntegerExtremum(config, direction);
      if (!config.only_values) return FloatExtremum(config, direction);
      return config.skip_nan ? Accumulator(PlainFloatExtremum<true>(direction))
                             : PlainFloatExtremum<false>(direction);
    case Operator::kLogSumExp:
      return config.output == DType::kF64 ? Accumulator(LogSumExp<WideExpSum>(config))
                                          : LogSumExp<NarrowExpSum>(config);
    case Operator::kRecurrence:
      if (config.lagged) return LaggedRecurrence(config);
      return config.skip_nan ? Accumulator(Recurrence<true>(config)) : Recurrence<false>(config);
    case Operator::kEwma:
      if (config.adjust) return AdjustedEwma(config);
      return config.skip_nan ? Accumulator(Ewma<true>(config)) : Ewma<false>(config);
  }
  __builtin_unreachable();
}

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SCAN_OPERATORS_ACCUMULATORS_H_
