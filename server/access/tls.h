#ifndef UPSWEEP_SERVER_ACCESS_TLS_H_
#define UPSWEEP_SERVER_ACCESS_TLS_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "server/access/access_files.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace upsweep::server {

// The server's certificate and key, and the authorities of its clients' certificates.
//
// gRPC can follow files, but one bad file makes it fail every handshake. So it follows copies in
// memory, which are replaced only by what OpenSSL has accepted.
class Tls {
 public:
  explicit Tls(AccessFiles files) : files_(std::move(files)) {}

  // Takes the files' contents. `client_ca` is unused if there is no such file. New connections have
  // them within a second.
  absl::Status Update(const std::string& cert, const std::string& key,
                      const std::string& client_ca);

  // Only after an update has succeeded.
  std::shared_ptr<grpc::ServerCredentials> MakeCredentials() const;

  // In seconds since 1970.
  int64_t expiry() const { return expiry_; }

 private:
  class MemoryFile {
   public:
    MemoryFile() = default;
    MemoryFile(const MemoryFile&) = delete;
    MemoryFile& operator=(const MemoryFile&) = delete;
    ~MemoryFile();

    absl::Status Create(const std::string& contents, int64_t version);
    // Atomically. The path stays the same.
    void ReplaceWith(const MemoryFile& other);
    std::string path() const;

   private:
    int descriptor_ = -1;
  };

  AccessFiles files_;
  // The chain and its key share a file, so that they change together.
  MemoryFile identity_;
  MemoryFile authorities_;
  int64_t version_ = 0;
  std::atomic<int64_t> expiry_ = 0;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_ACCESS_TLS_H_
