// Turns a chain into a request, and says what the reply must hold.

#ifndef UPSWEEP_CLIENT_CPP_SRC_ENCODE_H_
#define UPSWEEP_CLIENT_CPP_SRC_ENCODE_H_

#include "absl/status/status.h"
#include "client/cpp/src/placer.h"
#include "client/cpp/src/plan.h"
#include "upsweep/chain.h"

namespace upsweep::internal {

// Fills an empty plan. It checks what only the client can; the server judges the rest.
absl::Status Encode(const Chain& chain, const Placement& placement, Plan& plan);

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_ENCODE_H_
