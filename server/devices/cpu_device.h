#ifndef UPSWEEP_SERVER_DEVICES_CPU_DEVICE_H_
#define UPSWEEP_SERVER_DEVICES_CPU_DEVICE_H_

#include <memory>

#include "server/devices/device.h"

namespace upsweep::server {

// The cores that this process may run on.
int AvailableCores();

// It runs `cores` jobs at once, and a large one on that many threads.
std::unique_ptr<Device> OpenCpu(int cores);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_DEVICES_CPU_DEVICE_H_
