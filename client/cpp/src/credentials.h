// A client's certificates and token, kept in step with their files.

#ifndef UPSWEEP_CLIENT_CPP_SRC_CREDENTIALS_H_
#define UPSWEEP_CLIENT_CPP_SRC_CREDENTIALS_H_

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cpp/src/address.h"
#include "upsweep/client_options.h"

namespace upsweep::internal {

// Thread-safe.
class Credentials {
 public:
  // What the files held at one time. A field is empty if it has no file.
  struct Contents {
    std::string ca;
    std::string cert;
    std::string key;
    std::string authorization;

    bool operator==(const Contents&) const = default;
  };

  // Fails if a file cannot be read, or does not hold what it should.
  static absl::StatusOr<std::shared_ptr<Credentials>> Load(const ClientOptions& options);
  Credentials(ClientOptions options, Contents contents);

  const ClientOptions& options() const { return options_; }
  // A server's Unix socket never speaks TLS.
  bool UsesTls(const Address& address) const;
  // Fails if the token would go there in clear, and has no leave to.
  absl::Status CheckTokenMayGo(const Address& address) const;

  // The same pointer until the files change. While they are bad, the last good contents.
  std::shared_ptr<const Contents> Current(absl::Duration max_age = absl::Seconds(1));

 private:
  const ClientOptions options_;
  std::mutex mutex_;
  std::shared_ptr<const Contents> contents_;
  absl::Time read_at_;
};

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_CREDENTIALS_H_
