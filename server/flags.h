#ifndef UPSWEEP_SERVER_FLAGS_H_
#define UPSWEEP_SERVER_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

#include "server/request_limits.h"

namespace upsweep::server {

struct Flags {
  std::vector<std::string> listen = {"127.0.0.1:50051"};
  std::string metrics_listen = "127.0.0.1:9464";
  std::string devices = "auto";
  std::string log_level = "info";
  bool insecure = false;
  Limits limits;
};

// Returns an exit code if the program should end, after help or an error has been printed.
std::optional<int> ParseFlags(int argc, const char* const* argv, Flags& flags);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_FLAGS_H_
