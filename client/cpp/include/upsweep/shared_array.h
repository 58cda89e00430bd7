// Arrays in memory that a server on the same host reads and writes directly.

#ifndef UPSWEEP_SHARED_ARRAY_H_
#define UPSWEEP_SHARED_ARRAY_H_

#include <cstddef>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "upsweep/tensor.h"

namespace upsweep {

// Made by Client::Allocate, full of zeros. As an input or an output of that client, it and any span
// within it are not copied on the host. Copies share the elements, which outlive the server.
class SharedArray {
 public:
  // No elements.
  SharedArray() = default;

  Dtype dtype() const { return tensor_.dtype(); }
  const Shape& shape() const { return tensor_.shape(); }
  // False if no server on this host offered shared memory, so that this is ordinary memory.
  bool shared() const { return shared_; }

  std::span<std::byte> bytes() const { return Writable(tensor_.bytes()); }

  // Fails unless T is the array's type. The span is valid while a copy of the array lives.
  template <Element T>
  absl::StatusOr<std::span<T>> values() const {
    const auto values = tensor_.values<T>();
    if (!values.ok()) return values.status();
    return Writable(*values);
  }

  // NOLINTNEXTLINE(google-explicit-constructor): converts as a span does.
  operator TensorView() const { return tensor_; }

 private:
  friend class Client;

  SharedArray(Tensor tensor, bool shared) : tensor_(std::move(tensor)), shared_(shared) {}

  template <typename T>
  static std::span<T> Writable(std::span<const T> values) {
    return {const_cast<T*>(values.data()), values.size()};
  }

  Tensor tensor_;
  bool shared_ = false;
};

}  // namespace upsweep

#endif  // UPSWEEP_SHARED_ARRAY_H_
