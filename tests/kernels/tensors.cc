#include "tests/kernels/tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace upsweep::kernels::test {
namespace {

struct FloatFormat {
  int fraction_bits;
  int bias;
};

FloatFormat FormatOf(DType dtype) {
  if (dtype == DType::kF16) return {10, 15};
  if (dtype == DType::kBF16) return {7, 127};
  return dtype == DType::kF32 ? FloatFormat{23, 127} : FloatFormat{52, 1023};
}

Number DecodeFloat(DType dtype, uint64_t bits) {
  const auto [fraction_bits, bias] = FormatOf(dtype);
  const uint64_t one = uint64_t{1} << fraction_bits;
  const auto field = static_cast<int>((bits >> fraction_bits) & (2 * bias + 1));
  Number magnitude = std::ldexp(static_cast<Number>(bits % one + (field > 0 ? one : 0)),
                                std::max(field, 1) - bias - fraction_bits);
  if (field == 2 * bias + 1) magnitude = bits % one == 0 ? kInf : kNotANumber;
  return (bits >> (8 * SizeOf(dtype) - 1)) != 0 ? -magnitude : magnitude;
}

uint64_t EncodeFloat(DType dtype, Number value) {
  const auto [fraction_bits, bias] = FormatOf(dtype);
  const uint64_t infinity = static_cast<uint64_t>(2 * bias + 1) << fraction_bits;
  if (std::isnan(value)) return infinity | uint64_t{1} << (fraction_bits - 1);
  uint64_t bits = infinity;
  if (std::fabs(value) < 2 * LargestFinite(dtype)) {
    const Number ulp = Ulp(dtype, value);
    const auto steps = static_cast<uint64_t>(std::rint(std::fabs(value) / ulp));
    const auto binade = static_cast<uint64_t>(std::ilogb(ulp) + fraction_bits + bias - 1);
    bits = std::min(infinity, (binade << fraction_bits) + steps);
  }
  return bits | uint64_t{std::signbit(value)} << (8 * SizeOf(dtype) - 1);
}

}  // namespace

Number Ulp(DType dtype, Number magnitude) {
  const auto [fraction_bits, bias] = FormatOf(dtype);
  return std::ldexp(Number{1}, std::max(std::ilogb(magnitude), 1 - bias) - fraction_bits);
}

Number LargestFinite(DType dtype) {
  const auto [fraction_bits, bias] = FormatOf(dtype);
  return std::ldexp(2 - std::ldexp(Number{1}, -fraction_bits), bias);
}

Tensor Tensor::Zeros(DType dtype, const Shape& shape) {
  return {dtype, shape, std::vector<uint8_t>(Product(shape) * SizeOf(dtype))};
}

Tensor Tensor::Of(DType dtype, const Numbers& values) {
  return Generate(dtype, {std::ssize(values)}, [&](int64_t i) { return values[i]; });
}

Tensor Tensor::Generate(DType dtype, const Shape& shape,
                        const std::function<Number(int64_t)>& value_at) {
  Tensor tensor = Zeros(dtype, shape);
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) tensor.Set(i, value_at(i));
  return tensor;
}

Number Tensor::operator[](int64_t index) const {
  const int64_t width = SizeOf(dtype);
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes.at(index * width), width);
  if (IsFloat(dtype)) return DecodeFloat(dtype, bits);
  if (dtype == DType::kBool) return bits != 0 ? 1 : 0;
  if (IsUnsigned(dtype)) return bits;
  return static_cast<int64_t>(bits << (64 - 8 * width)) >> (64 - 8 * width);
}

void Tensor::Set(int64_t index, Number value) {
  const uint64_t bits = IsFloat(dtype) ? EncodeFloat(dtype, value)
                                       : static_cast<uint64_t>(static_cast<Int128>(value));
  std::memcpy(&bytes.at(index * SizeOf(dtype)), &bits, SizeOf(dtype));
}

Numbers Tensor::Values() const {
  Numbers values(size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = (*this)[static_cast<int64_t>(i)];
  return values;
}

Tensor Tensor::Slice(int64_t begin, int64_t end) const {
  return {dtype,
          {end - begin},
          {bytes.begin() + begin * SizeOf(dtype), bytes.begin() + end * SizeOf(dtype)}};
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  out << Name(tensor.dtype) << ToString(tensor.shape);
  for (int64_t i = 0; i < std::min<int64_t>(tensor.size(), 8); ++i) out << ' ' << tensor[i];
  return out;
}

Tensor Random::InputFor(Operator op, DType dtype, const Shape& shape) {
  const auto size = static_cast<double>(Product(shape));
  const bool has_sign = IsFloat(dtype) || RangeOf(dtype).lowest < 0;
  const auto sign = [&] { return has_sign && OneIn(2) ? -1.0 : 1.0; };
  const double limit =
      IsFloat(dtype) ? 8 : std::min(static_cast<double>(RangeOf(dtype).highest), 0x1p44);
  return Tensor::Generate(dtype, shape, [&](int64_t i) -> Number {
    if (op == Operator::kProd) {
      if (IsFloat(dtype)) return sign() * std::exp(Uniform(-0.03, 0.03));
      return sign() * (dtype != DType::kBool && Uniform(0, size) < 20 ? 3 : 1);
    }
    // Extrema grow along the tensor, so that late elements win too.
    const double scale =
        TraitsOf(op).has_indices ? (static_cast<double>(i) + size) / (2 * size) : 1;
    if (IsFloat(dtype)) return sign() * scale * limit * std::pow(Uniform(0, 1), 3);
    const double top = op == Operator::kLogSumExp ? std::min(limit, 12.0) : limit;
    return sign() * std::round(Uniform(0, top * scale));
  });
}

Tensor Random::AnyBits(DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::Zeros(dtype, shape);
  for (uint8_t& byte : tensor.bytes) byte = dtype == DType::kBool && OneIn(2) ? 0 : Bits();
  return tensor;
}

}  // namespace upsweep::kernels::test
