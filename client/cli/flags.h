// Kinds of flags, and the flags that every command has.

#ifndef UPSWEEP_CLIENT_CLI_FLAGS_H_
#define UPSWEEP_CLIENT_CLI_FLAGS_H_

#include <CLI/CLI.hpp>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/backend.h"
#include "client/cli/files/number.h"

namespace upsweep::cli {

// Adds an option whose value `apply` takes, or refuses by returning false.
CLI::Option* AddValue(CLI::App& app, const std::string& name, const std::string& type,
                      const std::string& help, std::function<bool(const std::string&)> apply);

CLI::Option* AddPath(CLI::App& app, const std::string& name, const std::string& help,
                     std::string& path);

// The words may be typed in any letter case.
template <typename T, typename Target>
CLI::Option* AddChoice(CLI::App& app, const std::string& name, const std::string& help,
                       Target& target, const std::vector<std::pair<std::string, T>>& choices) {
  std::string type;
  for (const auto& choice : choices) absl::StrAppend(&type, type.empty() ? "" : "|", choice.first);
  return AddValue(app, name, type, help, [&target, choices](const std::string& text) {
    for (const auto& [word, value] : choices) {
      if (!absl::EqualsIgnoreCase(word, text)) continue;
      target = value;
      return true;
    }
    return false;
  });
}

// CLI11 would read floats as long double, and so round them twice.
std::optional<Number> ParseFlagNumber(const std::string& text);

// The server's address, the credentials, the device and the timeout.
void AddBackendFlags(CLI::App& app, BackendOptions& options);

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FLAGS_H_
