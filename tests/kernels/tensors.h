// Host tensors for tests, and seeded values to fill them with.

#ifndef UPSWEEP_TESTS_KERNELS_TENSORS_H_
#define UPSWEEP_TESTS_KERNELS_TENSORS_H_

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <ostream>
#include <random>
#include <vector>

#include "upsweep/kernels/scan.h"
#include "upsweep/kernels/tensor.h"

namespace upsweep::kernels::test {

// It holds every value of every type.
using Number = long double;
using Numbers = std::vector<Number>;

inline constexpr Number kInf = std::numeric_limits<Number>::infinity();
inline constexpr Number kNotANumber = std::numeric_limits<Number>::quiet_NaN();

// Row-major. It reads and writes elements with code of its own, not the library's.
struct Tensor {
  DType dtype = DType::kF32;
  Shape shape = {0};
  std::vector<uint8_t> bytes;

  static Tensor Zeros(DType dtype, const Shape& shape);
  // Floats are rounded to nearest.
  static Tensor Of(DType dtype, const Numbers& values);
  static Tensor Generate(DType dtype, const Shape& shape,
                         const std::function<Number(int64_t)>& value_at);

  int64_t size() const { return Product(shape); }
  Number operator[](int64_t index) const;
  void Set(int64_t index, Number value);
  Numbers Values() const;
  // Elements [begin, end), as one axis.
  Tensor Slice(int64_t begin, int64_t end) const;
  Tensor Reshaped(const Shape& new_shape) const { return {dtype, new_shape, bytes}; }

  // Compares bits.
  bool operator==(const Tensor&) const = default;
};

std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

// The gap between neighbouring values of a float type, at this magnitude.
Number Ulp(DType dtype, Number magnitude);
Number LargestFinite(DType dtype);

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t Bits() { return engine_(); }
  // Both ends included.
  int64_t Int(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Bits() % static_cast<uint64_t>(high - low + 1));
  }
  bool OneIn(int n) { return Int(1, n) == 1; }
  double Uniform(double low, double high) {
    return low + (high - low) * (static_cast<double>(Bits() >> 11) * 0x1p-53);
  }
  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Int(0, std::ssize(choices) - 1)];
  }
  DType AnyType() { return kAllDTypes[Int(0, kAllDTypes.size() - 1)]; }

  // Values on which a long scan stays in range and keeps changing.
  Tensor InputFor(Operator op, DType dtype, const Shape& shape);
  // Every bit pattern is as likely.
  Tensor AnyBits(DType dtype, const Shape& shape);

 private:
  std::mt19937_64 engine_;
};

}  // namespace upsweep::kernels::test

#endif  // UPSWEEP_TESTS_KERNELS_TENSORS_H_
