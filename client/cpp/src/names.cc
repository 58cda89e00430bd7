// The names that users type for operators and transports.

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "upsweep/execution.h"
#include "upsweep/scan.h"
#include "upsweep/v1/scan.pb.h"

namespace upsweep {
namespace {

// In the order of the enum.
constexpr auto kTransportNames =
    std::to_array<absl::string_view>({"auto", "inline", "shared", "ring", "streamed"});

// From the wire contract, where OPERATOR_SUM is "sum".
const std::map<Operator, std::string>& OperatorNames() {
  static const auto* const names = [] {
    auto* all = new std::map<Operator, std::string>;
    for (int op = 1; op <= v1::Operator_MAX; ++op) {
      if (!v1::Operator_IsValid(op)) continue;
      (*all)[static_cast<Operator>(op)] =
          absl::AsciiStrToLower(absl::StripPrefix(v1::Operator_Name(op), "OPERATOR_"));
    }
    return all;
  }();
  return *names;
}

}  // namespace

absl::string_view Name(Operator op) {
  const auto found = OperatorNames().find(op);
  return found == OperatorNames().end() ? absl::string_view("unknown") : found->second;
}

std::optional<Operator> ParseOperator(absl::string_view name) {
  for (const auto& [op, known] : OperatorNames()) {
    if (known == name) return op;
  }
  return std::nullopt;
}

absl::string_view Name(Transport transport) {
  const auto index = static_cast<size_t>(transport);
  return index < kTransportNames.size() ? kTransportNames[index] : "unknown";
}

std::optional<Transport> ParseTransport(absl::string_view name) {
  const auto found = std::ranges::find(kTransportNames, name);
  if (found == kTransportNames.end()) return std::nullopt;
  return static_cast<Transport>(found - kTransportNames.begin());
}

}  // namespace upsweep
