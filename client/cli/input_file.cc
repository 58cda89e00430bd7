#include "client/cli/input_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "client/cli/messages.h"

namespace upsweep::cli {

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  if (path == "-") return InputFile(Handle(stdin, [](std::FILE*) { return 0; }));
  Handle file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) return SystemError("cannot open it");
  return InputFile(std::move(file));
}

absl::Status InputFile::Read(int64_t count, std::string* out) {
  constexpr int64_t kChunkBytes = int64_t{1} << 20;
  // The spare chunk is for the read that finds the end.
  out->reserve(out->size() + std::min(count, RemainingBytes().value_or(0) + kChunkBytes));
  while (count > 0) {
    const size_t before = out->size();
    const size_t wanted = std::min(count, kChunkBytes);
    out->resize(before + wanted);
    const size_t got = std::fread(out->data() + before, 1, wanted, file_.get());
    out->resize(before + got);
    if (got < wanted) break;
    count -= static_cast<int64_t>(got);
  }
  return std::ferror(file_.get()) != 0 ? SystemError("cannot read it") : absl::OkStatus();
}

std::optional<int64_t> InputFile::RemainingBytes() const {
  struct stat status{};
  if (fstat(fileno(file_.get()), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return std::max<int64_t>(status.st_size - ftello(file_.get()), 0);
}

}  // namespace upsweep::cli
