#include "client/cpp/src/shapes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "upsweep/stream.h"

namespace upsweep::internal {

std::string ToString(const Shape& shape) {
  return absl::StrCat("(", absl::StrJoin(shape, ", "), ")");
}

bool HasUnknownExtent(const Shape& shape) { return !shape.empty() && shape[0] == kUnknownExtent; }

absl::StatusOr<int64_t> RowOrByteSize(Dtype dtype, const Shape& shape) {
  if (!HasUnknownExtent(shape)) return ByteSize(dtype, shape);
  return ByteSize(dtype, Shape(shape.begin() + 1, shape.end()));
}

std::vector<int64_t> RowMajorStrides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) {
    strides[i - 2] = strides[i - 1] * std::max<int64_t>(shape[i - 1], 1);
  }
  return strides;
}

bool IsRowMajor(const Shape& shape, const std::vector<int64_t>& strides) {
  if (strides.size() != shape.size()) return false;
  const std::vector<int64_t> dense = RowMajorStrides(shape);
  for (size_t i = 0; i < dense.size(); ++i) {
    if (shape[i] > 1 && strides[i] != dense[i]) return false;
  }
  return true;
}

std::optional<ScanShapes> ShapesOfScan(const Shape& input, int axis, bool include_initial,
                                       std::optional<int64_t> segments) {
  Shape output = input.empty() ? Shape{1} : input;
  const int64_t rank = std::ssize(output);
  if (axis < -rank || axis >= rank || segments.value_or(0) < 0) return std::nullopt;
  const int64_t along = axis < 0 ? axis + rank : axis;

  Shape totals = output;
  if (segments) {
    totals[along] = *segments;
  } else {
    totals.erase(totals.begin() + along);
  }
  if (!include_initial) {
    output = input;
  } else if (output[along] != kUnknownExtent &&
             __builtin_add_overflow(output[along], segments.value_or(1), &output[along])) {
    return std::nullopt;
  }
  return ScanShapes{std::move(output), std::move(totals)};
}

Shape HistogramRows(const Shape& input, bool per_row, bool has_channels) {
  if (!per_row) return {};
  return {input.begin(), input.end() - std::min<int64_t>(has_channels ? 2 : 1, std::ssize(input))};
}

}  // namespace upsweep::internal
