#include "upsweep/kernels/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::kernels {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 59;

}  // namespace

absl::StatusOr<int64_t> CountElements(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("rank ", shape.size(), " is above the limit of ", kMaxRank);
  }
  int64_t product = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) return Invalid("shape ", ToString(shape), " has a negative extent");
    if (std::max<int64_t>(extent, 1) > kMaxElements / product) {
      return Invalid("shape ", ToString(shape), " is too large: its extents multiply past 2^59");
    }
    product *= std::max<int64_t>(extent, 1);
  }
  return Product(shape);
}

int64_t Product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape RowMajorStrides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies<>());
  return strides;
}

std::string ToString(const Shape& shape) {
  return absl::StrCat("(", absl::StrJoin(shape, ", "), ")");
}

absl::Status CheckView(const std::string& name, const ConstView& view) {
  const absl::StatusOr<int64_t> count = CountElements(view.shape);
  if (!count.ok()) return Invalid(name, ": ", count.status().message());
  if (!view.strides.empty() && view.strides.size() != view.shape.size()) {
    return Invalid(name, ": strides ", ToString(view.strides), " do not match shape ",
                   ToString(view.shape));
  }
  Int128 reach = 0;
  for (size_t axis = 0; axis < view.strides.size(); ++axis) {
    const Int128 stride = view.strides[axis];
    reach += Max(stride, -stride) * Max<int64_t>(view.shape[axis], 1);
  }
  if (reach > Int128{kMaxElements} * 2) {
    return Invalid(name, ": strides ", ToString(view.strides), " reach past any memory");
  }
  if (*count > 0 && view.data == nullptr) return Invalid(name, ": data is null");
  if (reinterpret_cast<uintptr_t>(view.data) % SizeOf(view.dtype) != 0) {
    return Invalid(name, ": data is not aligned for ", Name(view.dtype));
  }
  return absl::OkStatus();
}

absl::Status CheckView(const std::string& name, const ConstView& view, const Shape& shape) {
  if (view.shape != shape) {
    return Invalid(name, ": shape ", ToString(view.shape), " should be ", ToString(shape));
  }
  return CheckView(name, view);
}

bool IsRowMajor(const ConstView& view) {
  if (view.strides.empty() || Product(view.shape) == 0) return true;
  Shape strides[] = {view.strides};
  const int rank = MergeAxes(view.shape, absl::MakeSpan(strides)).rank;
  return rank == 0 || (rank == 1 && strides[0][0] == 1);
}

Extents MergeAxes(const Shape& shape, absl::Span<Shape> strides) {
  Extents merged;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool joins = merged.rank > 0 && std::ranges::all_of(strides, [&](const Shape& of) {
                         return of[merged.rank - 1] == of[axis] * shape[axis];
                       });
    if (!joins) merged.of[merged.rank++] = 1;
    merged.of[merged.rank - 1] *= shape[axis];
    for (Shape& of : strides) of[merged.rank - 1] = of[axis];
  }
  for (Shape& of : strides) of.resize(merged.rank);
  return merged;
}

}  // namespace upsweep::kernels
