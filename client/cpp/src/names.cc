// The names that users type for types and operators.

#include <array>
#include <cstddef>
#include <optional>

#include "absl/strings/string_view.h"
#include "upsweep/scan.h"
#include "upsweep/tensor.h"

namespace upsweep {
namespace {

// In the order of the enums, which count from 1.
constexpr auto kDtypeNames = std::to_array<absl::string_view>(
    {"bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"});
constexpr auto kOperatorNames =
    std::to_array<absl::string_view>({"sum", "prod", "min", "max", "logsumexp", "recurrence"});

template <typename Enum, size_t N>
absl::string_view NameIn(const std::array<absl::string_view, N>& names, Enum value) {
  const size_t index = static_cast<size_t>(value) - 1;
  return index < N ? names[index] : "unknown";
}

template <typename Enum, size_t N>
std::optional<Enum> FindIn(const std::array<absl::string_view, N>& names, absl::string_view name) {
  for (size_t i = 0; i < N; ++i) {
    if (names[i] == name) return static_cast<Enum>(i + 1);
  }
  return std::nullopt;
}

}  // namespace

absl::string_view Name(Dtype dtype) { return NameIn(kDtypeNames, dtype); }

absl::string_view Name(Operator op) { return NameIn(kOperatorNames, op); }

std::optional<Dtype> ParseDtype(absl::string_view name) { return FindIn<Dtype>(kDtypeNames, name); }

std::optional<Operator> ParseOperator(absl::string_view name) {
  return FindIn<Operator>(kOperatorNames, name);
}

}  // namespace upsweep
