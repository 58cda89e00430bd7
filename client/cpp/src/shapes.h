// The shapes that results must have. A first extent of kUnknownExtent stays unknown.

#ifndef UPSWEEP_CLIENT_CPP_SRC_SHAPES_H_
#define UPSWEEP_CLIENT_CPP_SRC_SHAPES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "upsweep/tensor.h"

namespace upsweep::internal {

// "(2, 3)".
std::string ToString(const Shape& shape);

bool HasUnknownExtent(const Shape& shape);
// As ByteSize, but of one row if the first extent is unknown.
absl::StatusOr<int64_t> RowOrByteSize(Dtype dtype, const Shape& shape);

// Both need a shape that ByteSize accepts.
std::vector<int64_t> RowMajorStrides(const Shape& shape);
bool IsRowMajor(const Shape& shape, const std::vector<int64_t>& strides);

struct ScanShapes {
  Shape output;
  Shape totals;
};

// `segments` is given if there are offsets. Nothing if the scan has no meaning.
std::optional<ScanShapes> ShapesOfScan(const Shape& input, int axis, bool include_initial,
                                       std::optional<int64_t> segments);

// The axes in front of a histogram's bins.
Shape HistogramRows(const Shape& input, bool per_row, bool has_channels);

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_SHAPES_H_
