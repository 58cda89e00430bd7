#ifndef UPSWEEP_CLIENT_CPP_SRC_ADDRESS_H_
#define UPSWEEP_CLIENT_CPP_SRC_ADDRESS_H_

#include "absl/strings/string_view.h"

namespace upsweep::internal {

// Whether a gRPC target is a Unix socket or a loopback address, judged without a name lookup.
bool IsLocalAddress(absl::string_view address);

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_ADDRESS_H_
