#ifndef UPSWEEP_CLIENT_CLI_LOAD_COMMAND_H_
#define UPSWEEP_CLIENT_CLI_LOAD_COMMAND_H_

#include "client/cli/command.h"

namespace upsweep::cli {

// `upsweep load`. docs/load.md is its manual.
Command AddLoad(CLI::App& program);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_LOAD_COMMAND_H_
