// The types of a scan's operands.

#ifndef UPSWEEP_KERNELS_SCAN_CUDA_FORMATS_CUH_
#define UPSWEEP_KERNELS_SCAN_CUDA_FORMATS_CUH_

#include <algorithm>
#include <type_traits>

#include "upsweep/kernels/cuda/cell.cuh"
#include "upsweep/kernels/scan/operators/config.h"
#include "upsweep/kernels/scan/plan.h"

namespace upsweep::kernels::cuda {

template <class Op>
auto FindHotTypes() {
  if constexpr (requires { typename Op::HotTypes; }) {
    return typename Op::HotTypes();
  } else {
    return TypeList<>();
  }
}
template <class Op>
using HotTypesOf = decltype(FindHotTypes<Op>());

template <class T, class List>
inline constexpr bool kIsAmong = false;
template <class T, class... Each>
inline constexpr bool kIsAmong<T, TypeList<Each...>> = (std::is_same_v<T, Each> || ...);

struct Formats {
  static Formats Of(const ScanPlan& plan) {
    const Format input = Format::Of(plan.input.dtype);
    const Format output = Format::Of((plan.totals.data ? plan.totals : plan.output).dtype);
    // Integers of one size are stored alike.
    const auto is_integer = [](Format format) {
      return !IsFloat(format.dtype) && format.dtype != DType::kBool;
    };
    const bool are_alike =
        (input.dtype == output.dtype ||
         (input.size == output.size && is_integer(input) && is_integer(output))) &&
        (plan.coefficients.data == nullptr || plan.coefficients.dtype == input.dtype);
    return {input, Format::Of(plan.coefficients.dtype), output, std::max(input.size, output.size),
            are_alike};
  }

  // As constants, for a kernel whose operands all have the type Hot. For void, unchanged.
  template <class Hot>
  __device__ __forceinline__ Formats For() const {
    if constexpr (std::is_void_v<Hot>) {
      return *this;
    } else {
      constexpr Format kFormat = {kDTypeOf<Hot>, sizeof(Hot)};
      return {kFormat, kFormat, kFormat, sizeof(Hot), true};
    }
  }

  // Calls visit(T{}) if all operands can be taken as T, and that is Hot or a narrow type, whose few
  // bytes leave no time to branch on it.
  template <class Op, class Hot, class Visit>
  __device__ __forceinline__ void IfAlike(const Visit& visit) const {
    if constexpr (!std::is_void_v<Hot>) {
      visit(Hot{});
    } else if (are_alike && cell_size <= 4) {
      VisitDType(input.dtype, [&]<class T>(T) {
        constexpr bool kIsNarrow = sizeof(T) <= 2 || std::is_same_v<T, float>;
        if constexpr (kIsNarrow && kStores<typename Op::Value, T> && !kIsAmong<T, HotTypesOf<Op>>)
          visit(T{});
      });
    }
  }

  Format input;
  Format coefficients;
  Format output;
  // Of an input and then its result.
  int cell_size;
  bool are_alike;
};

}  // namespace upsweep::kernels::cuda

#endif  // UPSWEEP_KERNELS_SCAN_CUDA_FORMATS_CUH_
