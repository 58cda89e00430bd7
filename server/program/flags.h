// The command line, and the environment variables that stand in for it.

#ifndef UPSWEEP_SERVER_PROGRAM_FLAGS_H_
#define UPSWEEP_SERVER_PROGRAM_FLAGS_H_

#include <optional>

#include "server/program/settings.h"

namespace upsweep::server {

// Gives complete settings. Returns an exit code if the program should end instead, after help or
// an error has been printed.
std::optional<int> ParseFlags(int argc, const char* const* argv, Settings& settings);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_PROGRAM_FLAGS_H_
