// The addresses that the server listens on.

#ifndef UPSWEEP_SERVER_PROGRAM_ADDRESS_H_
#define UPSWEEP_SERVER_PROGRAM_ADDRESS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace upsweep::server {

// An address that nobody else was using. gRPC alone would share a TCP port, or take over a live
// socket, without a word, and does not say why it fails to bind.
class ClaimedAddress {
 public:
  // `text` is HOST:PORT or unix:PATH. A path stays locked until destruction.
  static absl::StatusOr<std::unique_ptr<ClaimedAddress>> Claim(const std::string& text);

  ClaimedAddress(const ClaimedAddress&) = delete;
  ClaimedAddress& operator=(const ClaimedAddress&) = delete;
  ~ClaimedAddress();

  bool is_unix() const { return !lock_path_.empty(); }
  // Whether only this host can reach it.
  bool is_local() const { return is_local_; }
  // With the host as a number.
  const std::string& to_bind() const { return to_bind_; }
  // The parts of a TCP address.
  const std::string& host() const { return host_; }
  int port() const { return port_; }
  // As the user gave it, with the port that was bound.
  std::string ToString(int port) const;

 private:
  ClaimedAddress() = default;
  absl::Status ClaimTcp(const std::string& text);
  absl::Status ClaimUnix(const std::string& path);

  std::string shown_;  // without the port
  std::string to_bind_;
  std::string host_;
  int port_ = 0;
  bool is_local_ = true;
  std::string lock_path_;
  int lock_ = -1;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_PROGRAM_ADDRESS_H_
