#include "server/views.h"

#include "absl/strings/str_format.h"
#include "upsweep/kernels/copy.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

using kernels::Int128;

// Bytes [begin, end) of the storage. A valid shape keeps the sums far inside 128 bits.
struct Reach {
  Int128 begin;
  Int128 end;
};

Shape StridesOf(const JobTensor& tensor) {
  return tensor.at.strides.empty() ? kernels::RowMajorStrides(tensor.shape) : tensor.at.strides;
}

Reach ReachOf(const JobTensor& tensor) {
  Reach reach{tensor.at.offset, tensor.at.offset};
  if (tensor.size() > 0) {
    ++reach.end;
    const Shape strides = StridesOf(tensor);
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      (strides[axis] < 0 ? reach.begin : reach.end) +=
          Int128{strides[axis]} * (tensor.shape[axis] - 1);
    }
  }
  return {reach.begin * SizeOf(tensor.dtype), reach.end * SizeOf(tensor.dtype)};
}

}  // namespace

absl::Status CheckBounds(const std::string& field, const JobTensor& tensor) {
  const Shape& strides = tensor.at.strides;
  if (!strides.empty() && strides.size() != tensor.shape.size()) {
    return kernels::Invalid(field, ".view: strides ", kernels::ToString(strides),
                            " do not go with shape ", kernels::ToString(tensor.shape));
  }
  const Reach reach = ReachOf(tensor);
  if (reach.begin >= 0 && reach.end <= tensor.at.storage->bytes) return absl::OkStatus();
  return kernels::Invalid(absl::StrFormat(
      "%s.view: shape %s of %s reaches from byte %.0f to %.0f, but there are %d", field,
      kernels::ToString(tensor.shape), Name(tensor.dtype), static_cast<double>(reach.begin),
      static_cast<double>(reach.end), tensor.at.storage->bytes));
}

int64_t ReachBytes(const JobTensor& tensor) {
  const Reach reach = ReachOf(tensor);
  return static_cast<int64_t>(reach.end - reach.begin);
}

bool PlainlyRepeats(const JobTensor& tensor) {
  return kernels::Broadcasts(tensor.shape, tensor.at.strides) ||
         tensor.bytes() > ReachBytes(tensor);
}

bool Overlap(const JobTensor& a, const JobTensor& b) {
  if (a.is(Place::kStreamed) || b.is(Place::kStreamed) || a.at.storage == nullptr ||
      a.at.storage != b.at.storage) {
    return false;
  }
  const Reach of_a = ReachOf(a);
  const Reach of_b = ReachOf(b);
  return of_a.begin < of_b.end && of_b.begin < of_a.end;
}

bool Coincide(const JobTensor& a, const JobTensor& b) {
  return Overlap(a, b) && a.at.offset == b.at.offset && SizeOf(a.dtype) == SizeOf(b.dtype) &&
         a.shape == b.shape && StridesOf(a) == StridesOf(b);
}

}  // namespace upsweep::server
