// Where an input comes from, and where a result goes.

#ifndef UPSWEEP_OPERAND_H_
#define UPSWEEP_OPERAND_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <utility>
#include <variant>

#include "upsweep/resident.h"
#include "upsweep/shared_array.h"
#include "upsweep/stream.h"
#include "upsweep/tensor.h"

namespace upsweep {

// A result of an earlier step of the same Chain.
struct StepResult {
  // The values are those of the wire contract.
  enum class Part : uint8_t { kMain, kIndices, kTotals, kEdges, kWeightSums };

  int step = 0;
  Part part = Part::kMain;
  int histogram = 0;

  bool operator==(const StepResult&) const = default;
};

// NOLINTBEGIN(google-explicit-constructor): each of these is a way to spell an argument.

// An input: anything that makes a TensorView, or one of the other places below.
class Operand {
 public:
  using Place = std::variant<TensorView, ResidentTensor, Source, SequentialSource, StepResult>;

  template <std::convertible_to<TensorView> T>
  Operand(const T& elements) : place_(std::in_place_type<TensorView>, elements) {}
  template <ElementRange R>
  Operand(const R& values, Shape shape) : place_(TensorView(values, std::move(shape))) {}
  Operand(Dtype dtype, Shape shape, std::span<const std::byte> bytes)
      : place_(TensorView(dtype, std::move(shape), bytes)) {}

  Operand(ResidentTensor tensor) : place_(std::move(tensor)) {}
  Operand(Source source) : place_(std::move(source)) {}
  Operand(SequentialSource source) : place_(std::move(source)) {}
  Operand(StepResult result) : place_(result) {}

  const Place& place() const { return place_; }

 private:
  Place place_;
};

// As an Output: a Tensor that the library allocates.
struct NewTensor {};

// As an Output: the caller's memory, which must hold exactly the result's elements.
struct Buffer {
  Dtype dtype = Dtype::kF64;
  std::span<std::byte> bytes;
};

// A result's place. The default is NewTensor, but a result that a later step of its Chain reads is
// not returned unless that is asked for. Where the place has a type, a scan's output takes it.
// A place may be that of an input too; if the call then fails, its contents are unspecified.
class Output {
 public:
  using Place = std::variant<std::monostate, NewTensor, Buffer, Sink, NewResident, ResidentTensor>;

  Output() = default;

  // A span, vector or array that can be written.
  template <ElementRange R>
    requires std::ranges::borrowed_range<R> &&
             std::ranges::output_range<R, std::ranges::range_value_t<R>>
  Output(R&& values)  // NOLINT(bugprone-forwarding-reference-overload): it is constrained.
      : place_(Buffer{DtypeOf<std::ranges::range_value_t<R>>(),
                      std::as_writable_bytes(std::span(values))}) {}
  Output(const SharedArray& array) : place_(Buffer{array.dtype(), array.bytes()}) {}

  Output(NewTensor place) : place_(place) {}
  Output(Buffer buffer) : place_(buffer) {}
  Output(Sink sink) : place_(std::move(sink)) {}
  Output(NewResident place) : place_(place) {}
  Output(ResidentTensor tensor) : place_(std::move(tensor)) {}

  const Place& place() const { return place_; }

 private:
  Place place_;
};

// NOLINTEND(google-explicit-constructor)

}  // namespace upsweep

#endif  // UPSWEEP_OPERAND_H_
