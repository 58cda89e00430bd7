#include "client/cpp/src/info.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "client/cpp/src/fault.h"
#include "client/cpp/src/wire.h"
#include "kernels/status_macros.h"
#include "upsweep/v1/upsweep.pb.h"

namespace upsweep::internal {
namespace {

std::vector<Dtype> KnownDtypes(const google::protobuf::RepeatedField<int>& dtypes) {
  std::vector<Dtype> known;
  for (const int dtype : dtypes) {
    if (IsKnownDtype(dtype)) known.push_back(static_cast<Dtype>(dtype));
  }
  return known;
}

Limits DecodeLimits(const v1::Limits& limits) {
  return {.max_request_bytes = limits.max_request_bytes(),
          .max_result_bytes = limits.max_result_bytes(),
          .max_pending_bytes = limits.max_pending_bytes(),
          .max_rank = limits.max_rank(),
          .max_bins = limits.max_bins(),
          .max_weighted_bins = limits.max_weighted_bins(),
          .max_channels = limits.max_channels(),
          .max_segments = limits.max_segments(),
          .max_steps = limits.max_steps(),
          .max_calls = limits.max_calls(),
          .max_streams = limits.max_streams(),
          .max_pinned_bytes = limits.max_pinned_bytes(),
          .max_shared_bytes = limits.max_shared_bytes(),
          .max_regions = limits.max_regions(),
          .max_lease = absl::Seconds(limits.max_lease_seconds()),
          .identity_share = limits.identity_share()};
}

absl::StatusOr<v1::InfoResponse> Ask(Route& route, const Scope& scope) {
  const v1::InfoRequest request;
  v1::InfoResponse reply;
  UPSWEEP_RETURN_IF_ERROR(CallUnary(route, scope, {"Info", &request, &reply, /*harmless=*/true}));
  return reply;
}

}  // namespace

absl::StatusOr<ServerInfo> AskInfo(Route& route, const Scope& scope) {
  UPSWEEP_ASSIGN_OR_RETURN(const v1::InfoResponse reply, Ask(route, scope));
  ServerInfo info{.version = reply.version(),
                  .limits = DecodeLimits(reply.limits()),
                  .histogram_dtypes = KnownDtypes(reply.dtypes()),
                  .shared_memory = !reply.memory_socket().empty(),
                  .replica = reply.replica(),
                  .instance = reply.instance(),
                  .kinds = {reply.kinds().begin(), reply.kinds().end()},
                  .numerics_version = std::max(reply.numerics_version(), 1U)};
  for (const v1::DeviceInfo& device : reply.devices()) {
    info.devices.push_back({.name = device.name(),
                            .description = device.description(),
                            .memory_bytes = device.memory_bytes(),
                            .streams = device.streams(),
                            .max_resident_bytes = device.max_resident_bytes()});
  }
  for (const v1::OperatorInfo& entry : reply.operators()) {
    if (entry.op() == v1::OPERATOR_UNSPECIFIED || !v1::Operator_IsValid(entry.op())) continue;
    OperatorInfo op{.op = static_cast<Operator>(entry.op())};
    for (const v1::TypeRule& rule : entry.types()) {
      if (!IsKnownDtype(rule.input()) || !IsKnownDtype(rule.default_output())) continue;
      op.types.push_back({.input = static_cast<Dtype>(rule.input()),
                          .default_output = static_cast<Dtype>(rule.default_output()),
                          .outputs = KnownDtypes(rule.outputs())});
    }
    info.operators.push_back(std::move(op));
  }
  return info;
}

absl::StatusOr<std::shared_ptr<const Facts>> LearnFacts(Route route, const Scope& scope) {
  if (std::shared_ptr<const Facts> known = route.replica->facts()) return known;
  UPSWEEP_ASSIGN_OR_RETURN(const v1::InfoResponse reply, Ask(route, scope));
  if (reply.limits().max_request_bytes() <= 0)
    return BadReply("max_request_bytes", "it is missing");
  auto facts = std::make_shared<const Facts>(Facts{
      reply.limits().max_request_bytes(),
      std::max<int64_t>(static_cast<int64_t>(static_cast<double>(reply.limits().max_streams()) *
                                             reply.limits().identity_share()),
                        1),
      route.replica->address().IsLocal() ? reply.memory_socket() : "", absl::Now()});
  route.replica->set_facts(facts);
  return facts;
}

}  // namespace upsweep::internal
