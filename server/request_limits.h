#ifndef UPSWEEP_SERVER_REQUEST_LIMITS_H_
#define UPSWEEP_SERVER_REQUEST_LIMITS_H_

#include <cstdint>

namespace upsweep::server {

inline constexpr int64_t kMaxChannels = 4096;

// The wire contract's `Limits` describes these.
struct Limits {
  int64_t max_request_bytes = int64_t{64} << 20;
  // Room for the edges and counts of kernels::kMaxBins.
  int64_t max_result_bytes = int64_t{1536} << 20;
  int64_t max_pending_bytes = int64_t{4} << 30;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_REQUEST_LIMITS_H_
