// What Linux counts of this process.

#ifndef UPSWEEP_SERVER_TELEMETRY_PROCESS_H_
#define UPSWEEP_SERVER_TELEMETRY_PROCESS_H_

#include "server/telemetry/exposition.h"

namespace upsweep::server {

double CpuSeconds();

// Under the names that all of Prometheus's client libraries use.
void CollectProcess(Exposition& out);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_TELEMETRY_PROCESS_H_
