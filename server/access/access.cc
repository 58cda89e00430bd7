#include "server/access/access.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/server_context.h>

#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

using Texts = std::vector<std::string>;

// The handshake has verified the certificate.
absl::StatusOr<std::string> NameOfCertificate(const grpc::ServerContext& context) {
  if (const auto peer = context.auth_context()) {
    for (const char* property :
         {GRPC_PEER_URI_PROPERTY_NAME, GRPC_PEER_DNS_PROPERTY_NAME, GRPC_X509_CN_PROPERTY_NAME}) {
      for (const grpc::string_ref& name : peer->FindPropertyValues(property)) {
        if (!name.empty()) return std::string(name.data(), name.size());
      }
    }
  }
  // A Unix socket has no TLS, and only the server's own user can open it. No certificate has the
  // empty name.
  if (context.peer().starts_with("unix:")) return std::string();
  return absl::UnauthenticatedError("the client's certificate has no URI, DNS or common name");
}

}  // namespace

Access::Access(const AccessFiles& files) : tls_(files) {
  if (files.encrypts()) {
    Texts paths = {files.server_cert, files.server_key};
    if (!files.client_ca.empty()) paths.push_back(files.client_ca);
    tls_files_.emplace(paths, [this](const Texts& texts) {
      return tls_.Update(texts[0], texts[1], texts.size() > 2 ? texts[2] : "");
    });
  }
  if (!files.tokens.empty()) {
    token_file_.emplace(Texts{files.tokens}, [this, path = files.tokens](const Texts& texts) {
      absl::StatusOr<Tokens> tokens = Tokens::Parse(texts[0]);
      if (!tokens.ok()) return kernels::Invalid(path, ": ", tokens.status().message());
      const std::unique_lock lock(tokens_mutex_);
      std::swap(tokens_, *tokens);
      return absl::OkStatus();
    });
  }
}

absl::StatusOr<std::unique_ptr<Access>> Access::Load(const AccessFiles& files) {
  std::unique_ptr<Access> access(new Access(files));
  if (access->token_file_) UPSWEEP_RETURN_IF_ERROR(access->token_file_->Load());
  if (access->tls_files_) {
    UPSWEEP_RETURN_IF_ERROR(access->tls_files_->Load());
    access->credentials_ = access->tls_.MakeCredentials();
  }
  return access;
}

void Access::Reload() {
  if (token_file_) token_file_->Reload();
  if (tls_files_) tls_files_->Reload();
}

absl::StatusOr<std::string> Access::Authenticate(const grpc::ServerContext& context) const {
  return token_file_ ? NameOfToken(context) : NameOfCertificate(context);
}

absl::StatusOr<std::string> Access::NameOfToken(const grpc::ServerContext& context) const {
  constexpr absl::string_view kScheme = "Bearer ";
  const auto& metadata = context.client_metadata();
  const auto header = metadata.find("authorization");
  absl::string_view value;
  if (header != metadata.end()) value = {header->second.data(), header->second.size()};
  if (!absl::StartsWithIgnoreCase(value, kScheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token, as the metadata \"authorization: Bearer TOKEN\"");
  }
  const absl::string_view token = absl::StripAsciiWhitespace(value.substr(kScheme.size()));
  const std::shared_lock lock(tokens_mutex_);
  if (const std::string* name = tokens_.Find({token.data(), token.size()})) return *name;
  return absl::UnauthenticatedError("the token is not one of this server's");
}

void Access::Collect(Exposition& out) const {
  out.Gauge("upsweep_credentials_stale", "1 while a file is bad, so that older contents serve.");
  if (token_file_) out.Add(token_file_->stale(), {{"kind", "tokens"}});
  if (!tls_files_) return;
  out.Add(tls_files_->stale(), {{"kind", "tls"}});
  out.Gauge("upsweep_certificate_expiry_timestamp_seconds",
            "When the server's certificate expires.")
      .Add(tls_.expiry());
}

}  // namespace upsweep::server
