// Who may call, and who each caller is.

#ifndef UPSWEEP_SERVER_ACCESS_ACCESS_H_
#define UPSWEEP_SERVER_ACCESS_ACCESS_H_

#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>

#include "absl/status/statusor.h"
#include "server/access/access_files.h"
#include "server/access/tls.h"
#include "server/access/tokens.h"
#include "server/access/watched_files.h"
#include "server/telemetry/exposition.h"

namespace grpc {
class ServerContext;
}  // namespace grpc

namespace upsweep::server {

class Access {
 public:
  static absl::StatusOr<std::unique_ptr<Access>> Load(const AccessFiles& files);

  // Takes up the files that have changed, unless they are bad. One thread at a time may call it.
  void Reload();

  // For TCP listeners. Null without TLS.
  const std::shared_ptr<grpc::ServerCredentials>& credentials() const { return credentials_; }

  // The name of the caller's token if tokens are required, and otherwise that of its certificate.
  absl::StatusOr<std::string> Authenticate(const grpc::ServerContext& context) const;

  void Collect(Exposition& out) const;

 private:
  explicit Access(const AccessFiles& files);
  absl::StatusOr<std::string> NameOfToken(const grpc::ServerContext& context) const;

  Tls tls_;
  std::optional<WatchedFiles> tls_files_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;

  mutable std::shared_mutex tokens_mutex_;
  Tokens tokens_;
  std::optional<WatchedFiles> token_file_;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_ACCESS_ACCESS_H_
