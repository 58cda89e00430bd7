// The few threads that complete background calls and run timers, for the whole process.

#ifndef UPSWEEP_CLIENT_CPP_SRC_BACKGROUND_H_
#define UPSWEEP_CLIENT_CPP_SRC_BACKGROUND_H_

#include <functional>

#include "absl/time/time.h"

namespace grpc {
class CompletionQueue;
}  // namespace grpc

namespace upsweep::internal {

// The tag of anything on one of the queues, whose thread runs it and then deletes it.
using Completion = std::function<void()>;

// The queues in turn. One is started when first asked for, and never stopped, so that a callback
// may destroy the last of anything.
grpc::CompletionQueue* NextQueue();

// Whether this thread serves a queue, and so must not wait.
bool OnQueueThread();

// Runs `work` on a queue's thread, at `time` or once the function returned is called.
std::function<void()> RunAt(absl::Time time, Completion work);

}  // namespace upsweep::internal

#endif  // UPSWEEP_CLIENT_CPP_SRC_BACKGROUND_H_
