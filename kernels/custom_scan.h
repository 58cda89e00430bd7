// Scans with an operator of your own, which order.h describes. They take the options and operands
// of Scan, but for `skip_nan`, `coefficient`, `alpha`, `adjust` and `lagged`, which are an
// operator's business. If the operator is exactly rounded on both back ends, its results have the
// same bits on both.

#ifndef UPSWEEP_KERNELS_CUSTOM_SCAN_H_
#define UPSWEEP_KERNELS_CUSTOM_SCAN_H_

#include "absl/status/status.h"
#include "upsweep/kernels/rounding.h"
#include "upsweep/kernels/scan/cpu/scan.h"
#include "upsweep/kernels/scan/planner.h"
#include "upsweep/kernels/status_macros.h"

#if __FINITE_MATH_ONLY__ || defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
#error "ScanWith must round as it is written: compile this file without -ffast-math and its parts"
#endif

#ifdef __CUDACC__
#include "upsweep/kernels/scan/cuda/scan.cuh"
#endif

namespace upsweep::kernels {

// The two compilers make different functions, which the linker must not take for one.
#ifdef __CUDACC__
inline namespace with_cuda {
#else
inline namespace without_cuda {
#endif

// To run on a GPU, call it from a file that nvcc compiles.
template <ScanOperator Op>
absl::Status ScanWith(const Op& op, const ScanOptions& options, const ScanOperands& operands,
                      const Environment& environment) {
  const DefaultRounding rounding;
  if (options.skip_nan || options.coefficient || options.alpha || options.adjust ||
      options.lagged) {
    return Invalid(
        "options: skip_nan, coefficient, alpha, adjust and lagged are for the built-in operators");
  }
  UPSWEEP_RETURN_IF_ERROR(
      CheckValueTypes(operands, kIsFloat<typename Op::Value>, Indexes<Op>, TakesCoefficients<Op>));
  UPSWEEP_ASSIGN_OR_RETURN(const PreparedScan prepared,
                           PrepareScan(options, operands, environment));
  if (environment.backend == Backend::kCpu) return cpu::RunScan(op, prepared.plan, environment);
#ifdef __CUDACC__
  return cuda::RunScan(op, prepared.plan, environment);
#else
  return absl::FailedPreconditionError("for a GPU, ScanWith must be compiled by nvcc");
#endif
}

}  // inline namespace

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_CUSTOM_SCAN_H_
