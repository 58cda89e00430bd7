#include "server/rpc/tensors.h"

#include <bit>
#include <span>
#include <utility>

#include "server/numbers.h"
#include "upsweep/kernels/math/convert.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

using kernels::Invalid;

static_assert(std::endian::native == std::endian::little, "the wire's bytes are used as they are");

// The one list that has elements, or an empty one of f64.
absl::StatusOr<kernels::ConstView> ListOf(const std::string& field, const v1::Tensor& tensor) {
  const int lists = int{!tensor.values().empty()} + int{!tensor.integers().empty()} +
                    int{!tensor.unsigned_integers().empty()};
  if (lists + int{!IsList(tensor)} > 1) {
    return Invalid(field, ": give only one of data, values, integers and unsigned_integers");
  }
  if (!tensor.integers().empty()) return kernels::ViewOf(tensor.integers());
  if (!tensor.unsigned_integers().empty()) return kernels::ViewOf(tensor.unsigned_integers());
  return kernels::ViewOf(tensor.values());
}

absl::StatusOr<Shape> DecodeShape(const std::string& field, const v1::Tensor& tensor) {
  if (tensor.shape_size() > kernels::kMaxRank) {
    return Invalid(field, ".shape: rank ", tensor.shape_size(), " is above the limit of ",
                   kernels::kMaxRank);
  }
  Shape shape(tensor.shape().begin(), tensor.shape().end());
  const absl::Status status = kernels::CountElements(shape).status();
  if (!status.ok()) return Invalid(field, ": ", status.message());
  return shape;
}

template <class Value, class List>
void FillList(const JobTensor& tensor, List& list) {
  list.Reserve(static_cast<int>(tensor.size()));
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    list.AddAlreadyReserved(kernels::LoadAs<Value>(tensor.address(), tensor.dtype, i));
  }
}

}  // namespace

absl::StatusOr<DType> DecodeDType(const std::string& field, v1::Dtype dtype) {
  if (dtype == v1::DTYPE_UNSPECIFIED) return Invalid(field, ": it is required");
  if (!v1::Dtype_IsValid(dtype)) return Invalid(field, ": ", int{dtype}, " is no type");
  return static_cast<DType>(dtype - 1);
}

absl::StatusOr<kernels::Operator> DecodeOperator(v1::Operator op) {
  if (op == v1::OPERATOR_UNSPECIFIED) return Invalid("op: it is required");
  if (!v1::Operator_IsValid(op)) return Invalid("op: ", int{op}, " is no operator");
  return static_cast<kernels::Operator>(op - 1);
}

absl::StatusOr<TensorId> DecodeTensor(const std::string& field, const v1::Tensor& tensor,
                                      JobBuilder& builder) {
  if (!IsList(tensor) && tensor.place_case() != v1::Tensor::kData) {
    return absl::UnimplementedError(absl::StrCat(field, ": this server takes only inline tensors"));
  }
  UPSWEEP_ASSIGN_OR_RETURN(const kernels::ConstView list, ListOf(field, tensor));
  JobTensor decoded{.dtype = list.dtype};
  UPSWEEP_ASSIGN_OR_RETURN(decoded.shape, DecodeShape(field, tensor));
  if (!IsList(tensor) || tensor.dtype() != v1::DTYPE_UNSPECIFIED) {
    UPSWEEP_ASSIGN_OR_RETURN(decoded.dtype, DecodeDType(field + ".dtype", tensor.dtype()));
  }

  if (!IsList(tensor)) {
    decoded.borrowed = tensor.data();
    if (std::ssize(decoded.borrowed) != decoded.bytes()) {
      return Invalid(field, ".data: it has ", decoded.borrowed.size(), " bytes, but shape ",
                     kernels::ToString(decoded.shape), " of ", Name(decoded.dtype), " needs ",
                     decoded.bytes());
    }
    return builder.AddInput(std::move(decoded));
  }
  if (decoded.shape.empty()) decoded.shape = list.shape;
  if (decoded.size() != list.shape[0]) {
    return Invalid(field, ": the list has ", list.shape[0], " numbers, but shape ",
                   kernels::ToString(decoded.shape), " needs ", decoded.size());
  }
  if (decoded.dtype == list.dtype) {
    decoded.borrowed = {static_cast<const char*>(list.data), static_cast<size_t>(decoded.bytes())};
  } else {
    UPSWEEP_RETURN_IF_ERROR(builder.Charge(decoded.bytes()));
    UPSWEEP_ASSIGN_OR_RETURN(decoded.owned,
                             ConvertElements(field, list, decoded.dtype, /*exact=*/false));
  }
  return builder.AddInput(std::move(decoded));
}

void EncodeTensor(JobTensor& tensor, bool as_list, v1::Tensor& encoded) {
  encoded.set_dtype(ToWire(tensor.dtype));
  encoded.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  if (!as_list) {
    encoded.set_data(std::move(tensor.owned));
  } else if (IsFloat(tensor.dtype)) {
    FillList<double>(tensor, *encoded.mutable_values());
  } else if (tensor.dtype == DType::kU64) {
    FillList<uint64_t>(tensor, *encoded.mutable_unsigned_integers());
  } else {
    FillList<int64_t>(tensor, *encoded.mutable_integers());
  }
}

}  // namespace upsweep::server
