// What main() needs of a subcommand, and how one ends.

#ifndef UPSWEEP_CLIENT_CLI_COMMAND_H_
#define UPSWEEP_CLIENT_CLI_COMMAND_H_

#include <functional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's, whose header is slow to compile.
class App;
}  // namespace CLI

namespace upsweep::cli {

// Returned by the function that adds a subcommand and its flags to the program.
struct Command {
  CLI::App* app = nullptr;
  // Called once the flags have been parsed. Returns the exit code.
  std::function<int()> run;
};

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitNoServer = 3;

// Prints `message` as the program's error, and returns `exit_code`.
int Fail(int exit_code, absl::string_view message);

// Prints an error with what to do about it, and returns the exit code that goes with `status`.
int ExitCode(const absl::Status& status);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_COMMAND_H_
