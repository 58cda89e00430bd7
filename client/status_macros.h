// Early returns for the client's own sources. No public header includes this one.

#ifndef UPSWEEP_CLIENT_STATUS_MACROS_H_
#define UPSWEEP_CLIENT_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"

#define RETURN_IF_ERROR(expression)                                     \
  do {                                                                  \
    if (absl::Status early_status = (expression); !early_status.ok()) { \
      return early_status;                                              \
    }                                                                   \
  } while (false)

// Expands to several statements, so a branch that uses it needs braces.
#define ASSIGN_OR_RETURN(target, expression) \
  UPSWEEP_ASSIGN_OR_RETURN(UPSWEEP_JOIN(status_or_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define UPSWEEP_ASSIGN_OR_RETURN(holder, target, expression) \
  auto holder = (expression);                                \
  if (!holder.ok()) return holder.status();                  \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)

#define UPSWEEP_JOIN(a, b) UPSWEEP_JOIN_EXPANDED(a, b)
#define UPSWEEP_JOIN_EXPANDED(a, b) a##b

#endif  // UPSWEEP_CLIENT_STATUS_MACROS_H_
