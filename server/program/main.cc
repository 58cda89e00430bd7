// upsweep-server.

#include "server/devices/open_devices.h"
#include "server/program/flags.h"
#include "server/program/serve.h"

// jemalloc's options. Freed memory goes back to the system within a second, idle or not.
extern "C" {
const char* malloc_conf = "background_thread:true,dirty_decay_ms:1000,muzzy_decay_ms:0";
}

int main(int argc, char** argv) {
  namespace server = upsweep::server;
  server::Settings settings;
  if (const auto exit_code = server::ParseFlags(argc, argv, settings)) return *exit_code;
  return server::Serve(settings, [&settings] {
    return server::OpenDevices(settings.devices, settings.machine.cores, settings.limits);
  });
}
