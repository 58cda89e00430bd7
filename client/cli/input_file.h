#ifndef UPSWEEP_CLIENT_CLI_INPUT_FILE_H_
#define UPSWEEP_CLIENT_CLI_INPUT_FILE_H_

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace upsweep::cli {

// A file or a pipe, read once from front to back.
class InputFile {
 public:
  // "-" is standard input.
  static absl::StatusOr<InputFile> Open(const std::string& path);

  // Appends the next `count` bytes, or as many as there are. Memory follows the bytes that
  // arrive, so `count` may come from a header that lies.
  absl::Status Read(int64_t count, std::string* out);

  // Unknown for a pipe.
  std::optional<int64_t> RemainingBytes() const;

 private:
  using Handle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  explicit InputFile(Handle file) : file_(std::move(file)) {}

  Handle file_;
};

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_INPUT_FILE_H_
