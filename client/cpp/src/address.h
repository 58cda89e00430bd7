// Reads the addresses that users and servers give.

#ifndef UPSWEEP_CLIENT_CPP_SRC_ADDRESS_H_
#define UPSWEEP_CLIENT_CPP_SRC_ADDRESS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace upsweep::internal {

struct Address {
  // HOST:PORT or unix:PATH.
  std::string text;
  // Both are empty for a Unix socket. An IPv6 host has no brackets.
  std::string host;
  std::string port;

  bool is_unix() const { return host.empty(); }
  // Whether it is a Unix socket or a loopback address, judged without a lookup.
  bool IsLocal() const;
  bool HasHostName() const;
};

absl::StatusOr<Address> ParseAddress(absl::string_view text);
// Of a comma-separated list.
absl::StatusOr<std::vector<Address>> ParseAddresses(absl::string_view list);

// The numeric addresses of a host name, or none. It may block.
std::vector<Address> LookUp(const Address& address);

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_ADDRESS_H_
