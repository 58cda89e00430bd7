// Chooses between rings and connections, and how many of them.

#include "client/cpp/src/transfer.h"

#include <algorithm>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "client/cpp/src/fault.h"
#include "client/cpp/src/region.h"
#include "client/cpp/src/session.h"
#include "client/status_macros.h"

namespace upsweep::internal {
namespace {

// A ring holds eight of the server's pieces.
constexpr int64_t kRingBytes = 32 << 20;
constexpr int64_t kRingChunkBytes = 4 << 20;
// Less is sent sooner than a ring is set up.
constexpr int64_t kLeastForRings = 8 << 20;
constexpr size_t kMostRings = 6;
// One thread copies about 10 GB/s, and less into new pages.
constexpr int64_t kMostCopiers = 6;

constexpr int64_t kChunkBytes = 1 << 20;
constexpr int64_t kChunkHeaderBytes = 64;
constexpr int64_t kMostConnections = 8;
// What makes another connection or copier worth its threads.
constexpr int64_t kBytesPerThread = 4 << 20;

using Rings = std::vector<std::shared_ptr<Region>>;

absl::StatusOr<Rings> TakeRings(size_t count, Route& route, const Scope& scope) {
  Rings rings;
  while (rings.size() < count) {
    std::shared_ptr<Region> ring = route.replica->TakeRing();
    if (ring == nullptr) {
      absl::StatusOr<std::shared_ptr<Region>> fresh = Region::Share(route, scope, kRingBytes);
      if (!fresh.ok()) {
        for (auto& unused : rings) route.replica->KeepRing(std::move(unused));
        return fresh.status();
      }
      ring = *std::move(fresh);
    }
    rings.push_back(std::move(ring));
  }
  return rings;
}

// One for each streamed operand, or none.
absl::StatusOr<Rings> ChooseRings(const Plan& plan, Route& route, const Scope& scope,
                                  const TransferOptions& options) {
  if (options.call.transport == Transport::kRing) {
    return TakeRings(plan.chunked.size(), route, scope);
  }
  if (options.call.transport == Transport::kStreamed || !options.may_share ||
      plan.chunked_bytes < kLeastForRings || plan.chunked.size() > kMostRings) {
    return Rings{};
  }
  absl::StatusOr<Rings> rings = TakeRings(plan.chunked.size(), route, scope);
  return IsRefusalToShare(rings.status()) ? Rings{} : std::move(rings);
}

}  // namespace

absl::StatusOr<TransferReport> RunTransfer(Plan& plan, Route& route, const Scope& scope,
                                           const TransferOptions& options, Effects& effects) {
  const CallOptions& call = options.call;
  const int64_t worthwhile =
      plan.sequential ? 1 : std::max<int64_t>(plan.chunked_bytes / kBytesPerThread, 1);
  int connections = static_cast<int>(std::min(worthwhile, kMostConnections));
  if (call.connections > 0 && !plan.sequential) connections = call.connections;

  SessionSetup setup{.connections = route.replica->ChooseForTransfer(connections),
                     .progress = call.progress};
  if (route.connection && std::ranges::count(setup.connections, *route.connection) == 0) {
    setup.connections.front() = *route.connection;
  }
  route.connection = route.connection.value_or(setup.connections.front());
  std::iter_swap(setup.connections.begin(),
                 std::ranges::find(setup.connections, *route.connection));

  ASSIGN_OR_RETURN(Rings rings, ChooseRings(plan, route, scope, options));
  for (size_t i = 0; i < rings.size(); ++i) {
    plan.shares = true;
    plan.chunked[i]->ring = rings[i]->bytes();
    plan.chunked[i]->place->mutable_ring()->set_region(rings[i]->name());
    plan.chunked[i]->place->mutable_ring()->set_size(kRingBytes);
  }
  if (rings.empty()) {
    setup.chunk_bytes = std::min(call.chunk_bytes > 0 ? call.chunk_bytes : kChunkBytes,
                                 options.max_request_bytes - kChunkHeaderBytes);
  } else {
    const int64_t cores = std::max(std::thread::hardware_concurrency() / 2, 1U);
    setup.connections.resize(1);
    setup.copiers = static_cast<int>(std::min({worthwhile, kMostCopiers, cores}));
    setup.chunk_bytes =
        std::min(call.chunk_bytes > 0 ? call.chunk_bytes : kRingChunkBytes, kRingChunkBytes);
  }

  const absl::StatusOr<int> used = RunSession(plan, route.replica, scope, setup, effects);
  // After any failure but a refusal, the server may still write to the rings.
  if (used.ok() || FaultOf(used.status()) == Fault::kBusy) {
    for (const auto& ring : rings) route.replica->KeepRing(ring);
  }
  RETURN_IF_ERROR(used.status());
  return TransferReport{rings.empty() ? Transport::kStreamed : Transport::kRing, *used};
}

}  // namespace upsweep::internal
