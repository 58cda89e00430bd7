#ifndef UPSWEEP_SERVER_EXECUTOR_H_
#define UPSWEEP_SERVER_EXECUTOR_H_

#include "absl/status/status.h"
#include "server/devices/device.h"
#include "server/job.h"

namespace upsweep::server {

// Uploads a job's inputs, runs its steps and downloads its results, which mean nothing after an
// error. Returns when all of that is done.
absl::Status Execute(Job& job, DeviceStream& stream);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_EXECUTOR_H_
