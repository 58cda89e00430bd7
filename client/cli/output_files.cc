#include "client/cli/output_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <system_error>
#include <variant>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "client/cli/csv_writer.h"
#include "client/cli/messages.h"
#include "client/cli/npy.h"
#include "client/status_macros.h"

namespace upsweep::cli {
namespace {

namespace fs = std::filesystem;

// A finished file that waits beside the one that it will replace.
struct Draft {
  std::string path;
  fs::path target;
};

absl::Status CannotWrite(const std::string& path) {
  return SystemError("cannot write " + (path == "-" ? "standard output" : path));
}

absl::Status Write(const Output& output, std::FILE* out) {
  if (!HasNpyExtension(output.path)) {
    std::visit([out](const auto& content) { WriteCsv(content, out); }, output.content);
  } else if (const Table* table = std::get_if<Table>(&output.content)) {
    const absl::StatusOr<Tensor> array = Stack(*table);
    if (!array.ok()) return Within(output.path, array.status());
    WriteNpy(*array, out);
  } else {
    WriteNpy(std::get<Tensor>(output.content), out);
  }
  if (std::fflush(out) != 0 || std::ferror(out) != 0) return CannotWrite(output.path);
  return absl::OkStatus();
}

absl::Status WriteAndClose(const Output& output, std::FILE* out) {
  if (out == nullptr) return CannotWrite(output.path);
  absl::Status written = Write(output, out);
  if (std::fclose(out) != 0) written.Update(CannotWrite(output.path));
  return written;
}

// The entry of /proc/PID/fd to which a path leads, as /dev/stderr and /dev/fd/3 do.
std::optional<fs::path> FindDescriptorEntry(const std::string& name) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  fs::path path = fs::absolute(name, error);
  for (int links = 0; links < kMaxLinks && !error; ++links) {
    const fs::path folder = fs::canonical(path.parent_path(), error);
    if (error) break;
    if (absl::StartsWith(folder.native(), "/proc/") && folder.filename() == "fd") {
      return folder / path.filename();
    }
    path = folder / fs::read_symlink(path, error);
  }
  return std::nullopt;
}

// Descriptors, pipes and devices are written in place: a rename would put a new file where the
// pipe, the device or the file behind the descriptor was.
bool IsStream(const std::string& path) {
  struct stat status{};
  return path == "-" || FindDescriptorEntry(path) ||
         (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
}

// Null, with errno set, on failure.
std::FILE* OpenStream(const std::string& path) {
  const std::optional<fs::path> entry = FindDescriptorEntry(path);
  if (!entry) return std::fopen(path.c_str(), "wbe");
  std::error_code error;
  const fs::path own_folder = fs::canonical("/proc/self", error) / "";
  int descriptor = -1;
  if (!absl::StartsWith(entry->native(), own_folder.native()) ||
      !absl::SimpleAtoi(entry->filename().native(), &descriptor)) {
    return std::fopen(path.c_str(), "abe");
  }
  // One that is closed on exec was not inherited, so it is the command's own, such as its socket.
  if (fcntl(descriptor, F_GETFD) != 0) {
    errno = EBADF;
    return nullptr;
  }
  // A copy shares the position in the file, which opening the path again would not.
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return nullptr;
  std::FILE* stream = fdopen(copy, "wb");
  if (stream == nullptr) {
    close(copy);
    errno = EBADF;
  }
  return stream;
}

// The permissions that a file has, or would get when created.
mode_t ModeFor(const fs::path& path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0) return status.st_mode & 0777;
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

absl::Status WriteDraft(const Output& output, std::vector<Draft>& drafts) {
  // A link stays a link, and what it points to is replaced.
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(output.path, error), error);
  if (error) return BadInput("cannot write ", output.path, ": ", error.message());
  for (const Draft& draft : drafts) {
    if (draft.target == target) return BadInput("two results would go to ", output.path);
  }
  if (fs::exists(target, error) && access(target.c_str(), W_OK) != 0) {
    return CannotWrite(output.path);
  }

  std::string path = target.parent_path() / ".upsweep-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) return CannotWrite(output.path);
  drafts.push_back({path, target});
  // Some file systems have no permissions, which is no reason to fail.
  fchmod(descriptor, ModeFor(target));
  return WriteAndClose(output, fdopen(descriptor, "wb"));
}

}  // namespace

absl::Status WriteOutputs(std::span<const Output> outputs) {
  // Streams go first: a closed pipe ends the process by a signal, which would strand the drafts.
  for (const Output& output : outputs) {
    if (!IsStream(output.path)) continue;
    RETURN_IF_ERROR(output.path == "-" ? Write(output, stdout)
                                       : WriteAndClose(output, OpenStream(output.path)));
  }

  std::vector<Draft> drafts;
  const absl::Cleanup remove_drafts = [&drafts] {
    for (const Draft& draft : drafts) unlink(draft.path.c_str());
  };
  for (const Output& output : outputs) {
    if (!IsStream(output.path)) RETURN_IF_ERROR(WriteDraft(output, drafts));
  }
  for (; !drafts.empty(); drafts.pop_back()) {
    const Draft& draft = drafts.back();
    if (std::rename(draft.path.c_str(), draft.target.c_str()) != 0) {
      return CannotWrite(draft.target);
    }
  }
  return absl::OkStatus();
}

}  // namespace upsweep::cli
