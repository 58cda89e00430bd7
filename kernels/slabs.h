// A tensor as seen from one of its axes.

#ifndef UPSWEEP_KERNELS_SLABS_H_
#define UPSWEEP_KERNELS_SLABS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "upsweep/kernels/status_macros.h"
#include "upsweep/kernels/tensor.h"

namespace upsweep::kernels {

// A row-major tensor as (outer, length, inner): slabs of slices.
struct Slabs {
  UPSWEEP_INLINE int64_t size() const { return outer * length * inner; }

  struct Place {
    int64_t slab;
    int64_t position;
    int64_t column;
  };

  UPSWEEP_INLINE Place PlaceOf(int64_t element) const {
    const int64_t slice = inner == 1 ? element : Quotient(element, inner);
    const int64_t slab = outer == 1 ? 0 : Quotient(slice, length);
    return {slab, slice - slab * length, element - slice * inner};
  }

  // Calls visit(i, element, place) as the batch's ForEach would. The divisions branch, so they come
  // first, and do not keep the visits' reads apart.
  template <class Batch, class Visit>
  UPSWEEP_INLINE void ForPlaces(const Batch& batch, const Visit& visit) const {
    if (outer == 1 && inner == 1) {
      return batch.ForEach(
          [&](int i, int64_t element) { visit(i, element, Place{0, element, 0}); });
    }
    Place places[Batch::kSize];
    batch.ForEach([&](int i, int64_t element) { places[i] = PlaceOf(element); });
    batch.ForEach([&](int i, int64_t element) { visit(i, element, places[i]); });
  }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

struct AxisShapes : Slabs {
  // The shape with other extents in the axis' place.
  Shape With(const Shape& extents) const {
    Shape shape = before;
    shape.insert(shape.end(), extents.begin(), extents.end());
    shape.insert(shape.end(), after.begin(), after.end());
    return shape;
  }

  Shape before;
  Shape after;
};

// A negative axis counts from the end. Without one, or for rank 0, the tensor is read as one axis.
inline absl::StatusOr<AxisShapes> SplitAt(const Shape& input, std::optional<int> axis) {
  const Shape shape = axis && !input.empty() ? input : Shape{Product(input)};
  const int rank = static_cast<int>(shape.size());
  if (axis && (*axis < -rank || *axis >= rank))
    return Invalid("axis: ", *axis, " is outside shape ", ToString(input));
  const auto* along = shape.begin() + (axis.value_or(0) + rank) % rank;
  const Shape before(shape.begin(), along);
  const Shape after(along + 1, shape.end());
  return AxisShapes{{Product(before), *along, Product(after)}, before, after};
}

// As CheckView, and that the view is row-major.
inline absl::Status CheckDense(const std::string& name, const ConstView& view, const Shape& shape) {
  UPSWEEP_RETURN_IF_ERROR(CheckView(name, view, shape));
  if (Product(shape) == 0 || IsRowMajor(view)) return absl::OkStatus();
  return Invalid(name, ": it must be row-major");
}

// The scratch memory that a call may take whatever its operands' sizes.
inline constexpr int64_t kScratchSlack = 32 << 10;

// What a call's word for flaws holds while it has found none. The word is in the back end's memory.
// Set it first; the call lowers it.
inline constexpr uint64_t kNoFlaw = ~uint64_t{0};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_SLABS_H_
