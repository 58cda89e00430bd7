// The `upsweep` program: its list of commands, and its own help.

#include <CLI/CLI.hpp>

#include <cstdio>
#include <exception>
#include <new>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/command.h"
#include "client/cli/commands.h"
#include "client/cli/load/command.h"

namespace upsweep::cli {
namespace {

constexpr const char* kFooter = R"(Examples:
  upsweep scan sum rain.csv --column rain
  upsweep histogram photo.png --unit-bins 256
  upsweep scan --help

Exit codes:
  1  a file or a request was refused
  2  the command line is wrong
  3  no server answered, or it went away)";

int Main(int argc, char** argv) {
  CLI::App program("Prefix scans and histograms of arrays, tables and images, on a GPU or the CPU.",
                   "upsweep");
  program.set_version_flag("--version", "upsweep " UPSWEEP_VERSION);
  program.require_subcommand(0, 1);
#if CLI11_VERSION_MAJOR > 2 || CLI11_VERSION_MINOR >= 6
  // It would wrap the examples as prose.
  program.get_formatter()->enable_footer_formatting(false);
#endif
  const std::vector<Command> commands = {
      AddScan(program),
      AddHistogram(program),
      AddLoad(program),
      AddInfo(program),
  };
  // Set last, as commands would inherit it.
  program.footer(kFooter);

  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return program.exit(request);
  } catch (const CLI::ParseError& error) {
    return Fail(kExitUsage, absl::StrCat(error.what(), "\nAdd --help to see the usage."));
  }
  for (const Command& command : commands) {
    if (command.app->parsed()) return command.run();
  }
  std::fputs(program.help().c_str(), stderr);
  return kExitUsage;
}

}  // namespace
}  // namespace upsweep::cli

int main(int argc, char** argv) {
  try {
    return upsweep::cli::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("upsweep: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "upsweep: %s\n", error.what());
  }
  return upsweep::cli::kExitFailure;
}
