// Tensors that stay on the server between calls.

#ifndef UPSWEEP_RESIDENT_H_
#define UPSWEEP_RESIDENT_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "upsweep/tensor.h"

namespace upsweep {

namespace internal {
class Lease;
struct Access;
}  // namespace internal

// As an Output: asks for the result to stay on the server, as a new resident tensor.
struct NewResident {
  // How long the server keeps it after the last renewal, should this process die.
  absl::Duration lease = absl::Seconds(60);
};

// A tensor that one replica holds, or a view of one. Calls that use it go to that replica, and fail
// with NOT_FOUND or UNAVAILABLE, naming it, when it is gone. Copies and views share one lease,
// which is renewed in the background and released when the last of them is destroyed.
class ResidentTensor {
 public:
  // Names no tensor.
  ResidentTensor() = default;
  explicit operator bool() const { return lease_ != nullptr; }

  Dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }

  // Views, which copy nothing and serve as inputs and as outputs.

  // Positions begin, begin + step, ... of an axis, up to but without `end`. A negative axis counts
  // from the end; a position never does, so a negative step may run to an `end` of -1.
  absl::StatusOr<ResidentTensor> Slice(int axis, int64_t begin, int64_t end,
                                       int64_t step = 1) const;
  // Exchanges two axes.
  absl::StatusOr<ResidentTensor> Transpose(int first = 0, int second = -1) const;
  // Only for elements that lie in row-major order without gaps.
  absl::StatusOr<ResidentTensor> Reshape(Shape shape) const;
  // Any window on the whole tensor, counted in elements. The server checks its bounds.
  ResidentTensor View(Shape shape, std::vector<int64_t> strides, int64_t offset = 0) const;

  // Frees the tensor now, for every copy and view, and waits for the server to say so. Calls that
  // it is running are safe.
  absl::Status Release() const;

 private:
  friend struct internal::Access;

  std::shared_ptr<internal::Lease> lease_;
  Dtype dtype_ = Dtype::kF64;
  Shape shape_ = {0};
  std::vector<int64_t> strides_ = {1};
  int64_t offset_ = 0;
};

}  // namespace upsweep

#endif  // UPSWEEP_RESIDENT_H_
