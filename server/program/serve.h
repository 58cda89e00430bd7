// Puts the server together, runs it, and takes it apart.

#ifndef UPSWEEP_SERVER_PROGRAM_SERVE_H_
#define UPSWEEP_SERVER_PROGRAM_SERVE_H_

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/devices/device.h"
#include "server/program/settings.h"

namespace upsweep::server {

using DeviceOpener = std::function<absl::StatusOr<std::vector<std::unique_ptr<Device>>>()>;

// Serves until a signal comes or a device fails, and returns the exit code. It sets the process
// up, so call it once, before any thread starts.
int Serve(const Settings& settings, const DeviceOpener& open_devices);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_PROGRAM_SERVE_H_
