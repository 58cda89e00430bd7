// Views of tensors in host or device memory. They own nothing.

#ifndef UPSWEEP_KERNELS_TENSOR_H_
#define UPSWEEP_KERNELS_TENSOR_H_

#include <concepts>
#include <cstdint>
#include <iterator>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "upsweep/kernels/dtype.h"
#include "upsweep/kernels/layout.h"

namespace upsweep::kernels {

using Shape = absl::InlinedVector<int64_t, kMaxRank>;

// The number of elements. It fails for a negative extent, a rank above kMaxRank, or extents whose
// product, zeros left out, passes 2^59: a tensor's size in bytes then always fits 63 bits.
absl::StatusOr<int64_t> CountElements(const Shape& shape);

// The same, for a shape that CountElements has accepted.
int64_t Product(const Shape& shape);

Shape RowMajorStrides(const Shape& shape);

// "(2, 3)".
std::string ToString(const Shape& shape);

template <class Void>
struct BasicView {
  // The element at index zero, aligned to its size.
  Void* data = nullptr;
  DType dtype = DType::kF32;
  Shape shape;
  // In elements, of either sign; none mean row-major.
  Shape strides;

  Shape StridesOrDefault() const { return strides.empty() ? RowMajorStrides(shape) : strides; }

  template <std::same_as<const void> To>
  // NOLINTNEXTLINE(google-explicit-constructor): as a pointer converts to const.
  operator BasicView<To>() const {
    return {data, dtype, shape, strides};
  }
};

using ConstView = BasicView<const void>;
using MutableView = BasicView<void>;

// A row-major view of a span or vector; by default, of rank 1.
template <class Range>
auto ViewOf(Range&& range, Shape shape = {}) {
  using T = std::remove_pointer_t<decltype(std::data(range))>;
  if (shape.empty()) shape = {static_cast<int64_t>(std::size(range))};
  return BasicView<std::conditional_t<std::is_const_v<T>, const void, void>>{
      std::data(range), kDTypeOf<std::remove_const_t<T>>, std::move(shape)};
}

// Checks the shape, the strides and the pointer. Errors begin with `name`.
absl::Status CheckView(const std::string& name, const ConstView& view);

// The same, and that the view has `shape`.
absl::Status CheckView(const std::string& name, const ConstView& view, const Shape& shape);

bool IsRowMajor(const ConstView& view);

// Merges the axes of views that have one shape into as few as all of their strides allow, and drops
// those of extent 1. `strides` has an entry for each view, and is rewritten.
Extents MergeAxes(const Shape& shape, absl::Span<Shape> strides);

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_TENSOR_H_
