#include "server/memory/region_store.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "server/memory/pinned_mapping.h"
#include "server/secret.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {

struct RegionStore::Region : Storage {
  std::string identity;
  Clock::time_point reserved_until;
  Grant bytes_grant;
  Grant count_grant;
  std::unique_ptr<PinnedMapping> mapping;
};

RegionStore::RegionStore(const Limits& limits, Device& pinner, TimeSource now)
    : pinner_(pinner),
      now_(std::move(now)),
      bytes_("max_shared_bytes", limits.max_shared_bytes, limits.identity_share),
      regions_("max_regions", limits.max_regions, limits.identity_share) {}

absl::StatusOr<std::string> RegionStore::Reserve(const std::string& identity, int64_t bytes) {
  if (bytes <= 0) return kernels::Invalid("size_bytes: ", bytes, " is not above 0");
  auto region = std::make_shared<Region>();
  region->bytes = bytes;
  region->identity = identity;
  region->reserved_until = now_() + kClaimTimeout;
  UPSWEEP_ASSIGN_OR_RETURN(region->bytes_grant, bytes_.Take(identity, bytes));
  UPSWEEP_ASSIGN_OR_RETURN(region->count_grant, regions_.Take(identity, 1));
  std::string name = NewSecret();
  const std::scoped_lock lock(mutex_);
  reserved_[name] = std::move(region);
  return name;
}

std::shared_ptr<RegionStore::Region> RegionStore::Remove(Regions& regions,
                                                         const std::string& name) {
  const std::scoped_lock lock(mutex_);
  auto node = regions.extract(name);
  return node ? std::move(node.mapped()) : nullptr;
}

absl::StatusOr<Descriptor> RegionStore::Claim(const std::string& name) {
  std::shared_ptr<Region> region = Remove(reserved_, name);
  if (region == nullptr) return absl::NotFoundError("no such region is waiting to be claimed");
  Descriptor file(memfd_create("upsweep", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // A file that shrank under a job would crash the server.
  if (file.get() < 0 || ftruncate(file.get(), region->bytes) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return absl::ResourceExhaustedError("cannot make shared memory: " +
                                        std::generic_category().message(errno));
  }
  UPSWEEP_ASSIGN_OR_RETURN(region->mapping, PinnedMapping::Map(region->bytes, file.get(), pinner_));
  region->data = region->mapping->memory().data();
  const std::scoped_lock lock(mutex_);
  claimed_[name] = std::move(region);
  return file;
}

void RegionStore::Drop(const std::string& name) {
  Remove(claimed_, name)->mapping->DiscardOnUnmap();
}

void RegionStore::DropUnclaimed() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(reserved_,
                [&](const auto& entry) { return entry.second->reserved_until <= now_(); });
}

absl::StatusOr<std::shared_ptr<Storage>> RegionStore::Find(const std::string& identity,
                                                           const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto found = claimed_.find(name);
  if (found != claimed_.end() && found->second->identity == identity) return found->second;
  return absl::NotFoundError(
      "the region is none of this identity's on this replica; it ends when its socket closes");
}

}  // namespace upsweep::server
