// The replicas that a client's address stands for, and the memory that it shares with them.

#ifndef UPSWEEP_CLIENT_CPP_SRC_SERVICE_H_
#define UPSWEEP_CLIENT_CPP_SRC_SERVICE_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "client/cpp/src/address.h"
#include "client/cpp/src/replica.h"
#include "upsweep/client_options.h"

namespace upsweep::internal {

struct Discovery {
  std::function<std::vector<Address>(const Address&)> look_up = LookUp;
  // Names are looked up again, in the background, by the first call after this long.
  absl::Duration interval = absl::Seconds(5);
};

// The region of a SharedArray, and the server that has it.
struct SharedPlace {
  std::shared_ptr<Region> region;
  std::shared_ptr<Replica> replica;
};

// Thread-safe. It balances by itself, because gRPC's policies cannot keep a call on one replica.
class Service : public std::enable_shared_from_this<Service> {
 public:
  static absl::StatusOr<std::shared_ptr<Service>> Create(absl::string_view address,
                                                         const ClientOptions& options,
                                                         Discovery discovery = {});
  Service(std::vector<Address> addresses, std::shared_ptr<Credentials> credentials,
          Discovery discovery);

  // The replicas that are up, in turn. If there is none, the one that failed longest ago.
  std::shared_ptr<Replica> Next();
  // Where new resident tensors and shared arrays go: the same replica while it is up and a copy of
  // the pointer lives, so that one call can use any of them together.
  std::shared_ptr<Replica> Home();
  int size();

  // Until some replica has answered, the address may well be wrong.
  bool has_answered() const { return has_answered_; }
  void NoteAnswer();

  void AddArray(const SharedPlace& place);
  // Of the array that holds all of `bytes`.
  std::optional<SharedPlace> FindArray(std::span<const std::byte> bytes);
  // Those whose server is gone become ordinary memory.
  void ForgetOrphanedArrays();

 private:
  struct Array {
    std::weak_ptr<Region> region;
    std::shared_ptr<Replica> replica;
  };
  using Replicas = std::vector<std::shared_ptr<Replica>>;

  void Discover();

  const std::vector<Address> addresses_;
  const std::shared_ptr<Credentials> credentials_;
  const Discovery discovery_;
  // For each address. Only one Discover runs at a time.
  std::vector<Replicas> found_;
  std::atomic<unsigned> turn_;
  std::atomic<bool> has_answered_ = false;

  std::mutex mutex_;
  std::shared_ptr<const Replicas> replicas_;
  absl::Time next_discovery_ = absl::InfiniteFuture();

  std::mutex home_mutex_;
  std::weak_ptr<Replica> home_;

  std::mutex arrays_mutex_;
  std::atomic<bool> has_arrays_ = false;
  // By their first byte, the highest first.
  std::map<const std::byte*, Array, std::greater<>> arrays_;
};

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_SERVICE_H_
