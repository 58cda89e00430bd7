#ifndef UPSWEEP_SERVER_ACCESS_ACCESS_FILES_H_
#define UPSWEEP_SERVER_ACCESS_ACCESS_FILES_H_

#include <string>

namespace upsweep::server {

// The paths of the files that say who may call. An empty one is not used.
struct AccessFiles {
  std::string server_cert;
  std::string server_key;
  std::string client_ca;
  std::string tokens;

  bool encrypts() const { return !server_cert.empty(); }
  bool authenticates() const { return !tokens.empty() || !client_ca.empty(); }
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_ACCESS_ACCESS_FILES_H_
