#include "server/access/tls.h"

#include <fcntl.h>
#include <grpcpp/security/server_credentials.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <system_error>

#include "upsweep/kernels/status_macros.h"

namespace upsweep::server {
namespace {

using kernels::Invalid;

absl::Status Refused(const std::string& path, const char* wanted) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return Invalid(path, " is not ", wanted, " (OpenSSL: ", reason ? reason : "error", ")");
}

}  // namespace

Tls::MemoryFile::~MemoryFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status Tls::MemoryFile::Create(const std::string& contents, int64_t version) {
  descriptor_ = memfd_create("tls", MFD_CLOEXEC);
  // gRPC reads the key and the chain in turn, and starts again if the file's time has changed.
  const std::array<timespec, 2> times = {{{.tv_sec = version}, {.tv_sec = version}}};
  if (descriptor_ < 0 || write(descriptor_, contents.data(), contents.size()) != ssize(contents) ||
      futimens(descriptor_, times.data()) != 0) {
    return absl::UnavailableError("cannot copy the certificates: " +
                                  std::generic_category().message(errno));
  }
  return absl::OkStatus();
}

void Tls::MemoryFile::ReplaceWith(const MemoryFile& other) {
  if (descriptor_ < 0) {
    descriptor_ = fcntl(other.descriptor_, F_DUPFD_CLOEXEC, 0);
  } else {
    dup3(other.descriptor_, descriptor_, O_CLOEXEC);
  }
}

std::string Tls::MemoryFile::path() const { return absl::StrCat("/proc/self/fd/", descriptor_); }

absl::Status Tls::Update(const std::string& cert, const std::string& key,
                         const std::string& client_ca) {
  for (const auto& [text, path] :
       {std::tie(cert, files_.server_cert), std::tie(key, files_.server_key),
        std::tie(client_ca, files_.client_ca)}) {
    // gRPC would stop reading there.
    if (text.find('\0') != std::string::npos) return Invalid(path, " is binary, but must be PEM");
  }
  MemoryFile identity;
  MemoryFile authorities;
  ++version_;
  UPSWEEP_RETURN_IF_ERROR(identity.Create(absl::StrCat(cert, "\n", key), version_));
  UPSWEEP_RETURN_IF_ERROR(authorities.Create(client_ca, version_));

  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> trial(SSL_CTX_new(TLS_server_method()),
                                                           SSL_CTX_free);
  // OpenSSL would ask for a passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(trial.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(trial.get(), identity.path().c_str()) != 1) {
    return Refused(files_.server_cert, "a usable certificate chain in PEM");
  }
  if (SSL_CTX_use_PrivateKey_file(trial.get(), identity.path().c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(trial.get()) != 1) {
    return Refused(files_.server_key, "the certificate's private key, in PEM with no passphrase");
  }
  if (!files_.client_ca.empty() &&
      SSL_CTX_load_verify_file(trial.get(), authorities.path().c_str()) != 1) {
    return Refused(files_.client_ca, "a list of certificates in PEM");
  }
  std::tm not_after{};
  ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(trial.get())), &not_after);
  const int64_t expiry = timegm(&not_after);
  if (expiry <= std::time(nullptr)) return Invalid(files_.server_cert, " has expired");

  identity_.ReplaceWith(identity);
  authorities_.ReplaceWith(authorities);
  expiry_ = expiry;
  return absl::OkStatus();
}

// gRPC 1.51 has none of the calls that replace these.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

std::shared_ptr<grpc::ServerCredentials> Tls::MakeCredentials() const {
  const bool mutual = !files_.client_ca.empty();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          identity_.path(), identity_.path(), mutual ? authorities_.path() : "",
          /*refresh_interval_sec=*/1));
  options.watch_identity_key_cert_pairs();
  if (mutual) options.watch_root_certs();
  options.set_cert_request_type(mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                       : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  return grpc::experimental::TlsServerCredentials(options);
}

}  // namespace upsweep::server
