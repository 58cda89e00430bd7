#include "server/program/lifecycle.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "absl/time/clock.h"
#include "server/telemetry/log.h"

namespace upsweep::server {
namespace {

sigset_t Signals(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

// Whether a second Ctrl-C came in time. Supervisors may repeat SIGTERM, and mean nothing by it.
bool AwaitInterrupt(absl::Time deadline) {
  const sigset_t interrupt = Signals({SIGINT});
  while (absl::Now() < deadline) {
    const timespec left = absl::ToTimespec(deadline - absl::Now());
    if (sigtimedwait(&interrupt, nullptr, &left) == SIGINT) return true;
  }
  return false;
}

}  // namespace

Lifecycle& Lifecycle::Start(std::chrono::milliseconds stop_time) {
  const sigset_t stop = Signals({SIGINT, SIGTERM});
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  auto* lifecycle = new Lifecycle;
  std::thread supervisor(&Lifecycle::Supervise, lifecycle, stop_time);
  lifecycle->supervisor_ = supervisor.native_handle();
  supervisor.detach();
  return *lifecycle;
}

void Lifecycle::Fail(const absl::Status& cause) {
  failed_ = true;
  spdlog::error("stopping: {}", std::string(cause.message()));
  // NOLINTNEXTLINE(bugprone-bad-signal-to-kill-thread): that thread waits for it.
  pthread_kill(supervisor_, SIGTERM);
}

void Lifecycle::Supervise(std::chrono::milliseconds stop_time) {
  const sigset_t stop = Signals({SIGINT, SIGTERM});
  int signal = 0;
  sigwait(&stop, &signal);
  if (!failed_) spdlog::info("stopping on {}", signal == SIGINT ? "SIGINT" : "SIGTERM");
  stopping_.Notify();

  const bool interrupted = AwaitInterrupt(absl::Now() + absl::FromChrono(stop_time));
  spdlog::error("exiting at once: {}", interrupted ? "interrupted" : "the stop took too long");
  FlushLog();
  std::_Exit(kExitFailed);
}

}  // namespace upsweep::server
