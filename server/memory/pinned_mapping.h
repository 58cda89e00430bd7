#ifndef UPSWEEP_SERVER_MEMORY_PINNED_MAPPING_H_
#define UPSWEEP_SERVER_MEMORY_PINNED_MAPPING_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "server/devices/device.h"

namespace upsweep::server {

// Host memory that every device can address.
class PinnedMapping {
 public:
  // Maps a file, or new private memory if `file` is -1. `pinner` must outlive it.
  static absl::StatusOr<std::unique_ptr<PinnedMapping>> Map(int64_t bytes, int file,
                                                            Device& pinner);

  PinnedMapping(const PinnedMapping&) = delete;
  PinnedMapping& operator=(const PinnedMapping&) = delete;
  ~PinnedMapping();

  std::span<std::byte> memory() const { return memory_; }

  // Makes the destructor free the file's pages, even if another process still has the file.
  void DiscardOnUnmap() { discards_ = true; }

 private:
  explicit PinnedMapping(std::span<std::byte> memory) : memory_(memory) {}

  std::span<std::byte> memory_;
  Device* pinner_ = nullptr;
  bool discards_ = false;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_MEMORY_PINNED_MAPPING_H_
