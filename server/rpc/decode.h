// Requests to jobs. Every field is checked here or by the JobBuilder; nothing later trusts the
// wire.

#ifndef UPSWEEP_SERVER_RPC_DECODE_H_
#define UPSWEEP_SERVER_RPC_DECODE_H_

#include "absl/status/statusor.h"
#include "server/job.h"
#include "server/request_limits.h"
#include "upsweep/v1/histogram.pb.h"
#include "upsweep/v1/scan.pb.h"

namespace upsweep::server {

// The job borrows the request's bytes.
absl::StatusOr<Job> Decode(const v1::ScanRequest& request, const Limits& limits);
absl::StatusOr<Job> Decode(const v1::HistogramRequest& request, const Limits& limits);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_RPC_DECODE_H_
