#include "server/admission.h"

#include "absl/strings/str_cat.h"

namespace upsweep::server {

absl::StatusOr<Admission::Ticket> Admission::Admit(int64_t bytes) {
  int64_t pending = pending_;
  do {
    if (bytes > limit_ - pending) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the request needs ", bytes, " bytes, and others hold ", pending,
                       ", but max_pending_bytes is ", limit_,
                       bytes > limit_ ? "; retrying will not help" : "; retry later"));
    }
  } while (!pending_.compare_exchange_weak(pending, pending + bytes));
  return Ticket(&pending_, bytes);
}

}  // namespace upsweep::server
