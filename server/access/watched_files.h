#ifndef UPSWEEP_SERVER_ACCESS_WATCHED_FILES_H_
#define UPSWEEP_SERVER_ACCESS_WATCHED_FILES_H_

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace upsweep::server {

// Files that are read together, and applied whenever their contents change. Comparing contents
// works however they are replaced: in place, by a rename, or through a link to their folder.
class WatchedFiles {
 public:
  // Gets one text for each path. If it fails, it must have changed nothing.
  using Apply = std::function<absl::Status(const std::vector<std::string>&)>;

  WatchedFiles(std::vector<std::string> paths, Apply apply)
      : paths_(std::move(paths)), apply_(std::move(apply)) {}

  absl::Status Load();
  // Logs each change, and each new failure.
  void Reload();

  // Whether the files are bad now, so that older contents are in use. On any thread.
  bool stale() const { return stale_; }

 private:
  std::vector<std::string> paths_;
  Apply apply_;
  std::vector<std::string> applied_;
  absl::Status last_;
  std::atomic<bool> stale_ = false;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_ACCESS_WATCHED_FILES_H_
