#include "client/cli/writers/format.h"

#include <unistd.h>

#include "absl/strings/match.h"
#include "client/cli/display/terminal.h"
#include "client/status_macros.h"

namespace upsweep::cli {

absl::StatusOr<Target> OpenTarget(OutputFiles& files, const std::string& path, bool json) {
  ASSIGN_OR_RETURN(OutputFile * file, files.Open(path));
  const bool terminal = path == "-" && TerminalWidth(STDOUT_FILENO);
  if (terminal && json) StatusLine::SilenceAll();
  if (absl::EndsWithIgnoreCase(path, ".npy")) return Target{file, &kNpyFormat};
  if (absl::EndsWithIgnoreCase(path, ".csv")) return Target{file, &kCsvFormat};
  if (absl::EndsWithIgnoreCase(path, ".json") || json) return Target{file, &kJsonFormat};
  return Target{file, terminal ? &kTerminalFormat : &kCsvFormat};
}

}  // namespace upsweep::cli
