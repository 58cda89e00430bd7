#include "server/access/watched_files.h"

#include <spdlog/spdlog.h>

#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

using kernels::Invalid;

constexpr size_t kLargestFile = 4 << 20;

absl::StatusOr<std::string> Read(const std::string& path) {
  const auto failure = [&path](const std::string& cause) {
    return Invalid("cannot read ", path, ": ", cause);
  };
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) return failure("it is not a regular file");
  if (error) return failure(error.message());
  if (size > kLargestFile) return failure("it is larger than 4 MiB");
  std::ifstream file(path, std::ios::binary);
  if (!file) return failure(std::generic_category().message(errno));
  // The path may lead to another file by now, so `size` is only a guard.
  std::string text;
  for (char c = 0; file.get(c);) text += c;
  if (file.bad()) return failure("an I/O error");
  return text;
}

}  // namespace

absl::Status WatchedFiles::Load() {
  std::vector<std::string> texts;
  for (const std::string& path : paths_) {
    UPSWEEP_ASSIGN_OR_RETURN(texts.emplace_back(), Read(path));
  }
  if (texts == applied_) return absl::OkStatus();
  UPSWEEP_RETURN_IF_ERROR(apply_(texts));
  if (!applied_.empty()) spdlog::info("reloaded {}", absl::StrJoin(paths_, ", "));
  applied_ = std::move(texts);
  return absl::OkStatus();
}

void WatchedFiles::Reload() {
  const absl::Status status = Load();
  if (!status.ok() && status != last_) {
    spdlog::error("{}; keeping what was loaded before", std::string(status.message()));
  }
  last_ = status;
  stale_ = !status.ok();
}

}  // namespace upsweep::server
