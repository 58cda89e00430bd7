// Arrays as the client takes and returns them: dense, row-major, in the host's memory.

#ifndef UPSWEEP_TENSOR_H_
#define UPSWEEP_TENSOR_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace upsweep {

enum class Dtype : uint8_t {
  kBool = 1,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,
  kBf16,
  kF32,
  kF64,
};

// "bool", "i8", ..., "f64".
absl::string_view Name(Dtype dtype);
std::optional<Dtype> ParseDtype(absl::string_view name);
size_t ElementSize(Dtype dtype);
constexpr bool IsFloat(Dtype dtype) { return dtype >= Dtype::kF16; }

// The 16-bit floats, as bits. For another library's type, give TensorView the bytes.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// Both are exact.
float ToFloat(Float16 value);
float ToFloat(BFloat16 value);

template <typename T>
concept Element = (std::integral<T> && sizeof(T) <= 8) || std::same_as<T, Float16> ||
                  std::same_as<T, BFloat16> || std::same_as<T, float> || std::same_as<T, double>;

template <typename R>
concept ElementRange = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                       Element<std::ranges::range_value_t<R>>;

template <Element T>
constexpr Dtype DtypeOf() {
  if (std::same_as<T, bool>) return Dtype::kBool;
  if (std::same_as<T, Float16>) return Dtype::kF16;
  if (std::same_as<T, BFloat16>) return Dtype::kBf16;
  if (std::same_as<T, float>) return Dtype::kF32;
  if (std::same_as<T, double>) return Dtype::kF64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? Dtype::kI8 : Dtype::kU8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? Dtype::kI16 : Dtype::kU16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? Dtype::kI32 : Dtype::kU32;
  return std::is_signed_v<T> ? Dtype::kI64 : Dtype::kU64;
}

// One extent for each axis; none for a single number.
using Shape = std::vector<int64_t>;

// The bytes that a tensor takes. Fails if an extent is negative, or if the extents other than 0
// multiply to more than 64 bits hold; so no product of a valid shape's extents overflows.
absl::StatusOr<int64_t> ByteSize(Dtype dtype, const Shape& shape);

// Elements that the caller owns. A call checks that they fill the shape.
class TensorView {
 public:
  // A span, vector or array, as one axis.
  template <ElementRange R>
  TensorView(const R& values)  // NOLINT(google-explicit-constructor): converts as a span does.
      : TensorView(values, {static_cast<int64_t>(std::ranges::size(values))}) {}

  template <ElementRange R>
  TensorView(const R& values, Shape shape)
      : TensorView(DtypeOf<std::ranges::range_value_t<R>>(), std::move(shape),
                   std::as_bytes(std::span(std::ranges::data(values), std::ranges::size(values)))) {
  }

  TensorView(Dtype dtype, Shape shape, std::span<const std::byte> bytes)
      : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes) {}

  Dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  // Fails unless the bytes fill the shape exactly.
  absl::Status Validate() const;

 private:
  Dtype dtype_;
  Shape shape_;
  std::span<const std::byte> bytes_;
};

// Elements that never change, and that copies of the tensor share. They always fill its shape.
class Tensor {
 public:
  // No elements: f64, of shape (0).
  Tensor() = default;

  // Takes over `bytes`. Fails unless they fill the shape exactly.
  static absl::StatusOr<Tensor> FromBytes(Dtype dtype, Shape shape, std::string bytes);

  // Views elements that `owner` keeps alive, or that the caller does if it is null.
  static absl::StatusOr<Tensor> FromView(TensorView view, std::shared_ptr<const void> owner);

  // Takes over `values`, as one axis.
  template <Element T>
  static Tensor FromVector(std::vector<T> values) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    return Tensor(TensorView(*owner), owner);
  }

  Dtype dtype() const { return view_.dtype(); }
  const Shape& shape() const { return view_.shape(); }
  std::span<const std::byte> bytes() const { return view_.bytes(); }
  // The number of elements.
  int64_t size() const { return static_cast<int64_t>(bytes().size() / ElementSize(dtype())); }

  // Fails unless T is the tensor's type. The span is valid while a copy of the tensor lives.
  template <Element T>
  absl::StatusOr<std::span<const T>> values() const {
    if (DtypeOf<T>() != dtype()) return WrongType(DtypeOf<T>());
    return std::span(reinterpret_cast<const T*>(bytes().data()), bytes().size() / sizeof(T));
  }

  // The same elements in another shape.
  absl::StatusOr<Tensor> Reshape(Shape shape) const;

  // NOLINTNEXTLINE(google-explicit-constructor): a result can be the next call's input.
  operator TensorView() const { return view_; }

 private:
  Tensor(TensorView view, std::shared_ptr<const void> owner)
      : view_(std::move(view)), owner_(std::move(owner)) {}

  absl::Status WrongType(Dtype asked) const;

  TensorView view_{Dtype::kF64, {0}, {}};
  std::shared_ptr<const void> owner_;
};

}  // namespace upsweep

#endif  // UPSWEEP_TENSOR_H_
