// Finished jobs, and the server's description, to replies.

#ifndef UPSWEEP_SERVER_RPC_ENCODE_H_
#define UPSWEEP_SERVER_RPC_ENCODE_H_

#include <vector>

#include "server/devices/device.h"
#include "server/job.h"
#include "server/request_limits.h"
#include "server/task.h"
#include "upsweep/v1/upsweep.pb.h"

namespace upsweep::server {

// These take the job's results.
void Encode(Job& job, const Outcome& outcome, bool as_lists, v1::ScanResponse& response);
void Encode(Job& job, const Outcome& outcome, bool as_lists, v1::HistogramResponse& response);

v1::InfoResponse Describe(const std::vector<DeviceInfo>& devices, const Limits& limits);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_RPC_ENCODE_H_
