// upsweep-server.

#include "server/devices/open_devices.h"
#include "server/program/flags.h"
#include "server/program/serve.h"

int main(int argc, char** argv) {
  namespace server = upsweep::server;
  server::Settings settings;
  if (const auto exit_code = server::ParseFlags(argc, argv, settings)) return *exit_code;
  return server::Serve(settings, [&settings] {
    return server::OpenDevices(settings.devices, settings.machine.cores, settings.limits);
  });
}
