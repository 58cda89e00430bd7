// An open file, pipe or device.

#ifndef UPSWEEP_CLIENT_CLI_FILES_FILE_H_
#define UPSWEEP_CLIENT_CLI_FILES_FILE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace upsweep::cli {

// How much of an array is held at a time.
inline constexpr int64_t kBlockBytes = int64_t{1} << 20;

// Shared, as the callbacks of a source or a sink keep theirs open. Errors name the file.
class File {
 public:
  // Takes over `descriptor`.
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  // An empty file on the folder's file system that has no path, so it goes with the process however
  // that ends.
  static absl::StatusOr<std::shared_ptr<File>> Unnamed(const std::filesystem::path& folder,
                                                       const std::string& name);
  // Likewise, in $TMPDIR.
  static absl::StatusOr<std::shared_ptr<File>> Scratch();

  int descriptor() const { return descriptor_; }
  const std::string& name() const { return name_; }
  // None for a pipe or a device.
  std::optional<int64_t> Size() const;

  // At least one byte, or none at the end.
  absl::StatusOr<size_t> ReadSome(std::span<std::byte> to) const;
  absl::Status Write(std::span<const std::byte> bytes) const;

  // Several threads may call these at once.
  absl::Status ReadAt(int64_t offset, std::span<std::byte> to) const;
  absl::Status WriteAt(int64_t offset, std::span<const std::byte> bytes) const;

 private:
  const int descriptor_;
  const std::string name_;
};

}  // namespace upsweep::cli

#endif  // UPSWEEP_CLIENT_CLI_FILES_FILE_H_
