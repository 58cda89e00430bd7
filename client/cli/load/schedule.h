#ifndef UPSWEEP_CLIENT_CLI_LOAD_SCHEDULE_H_
#define UPSWEEP_CLIENT_CLI_LOAD_SCHEDULE_H_

#include <cstdint>
#include <optional>
#include <random>

#include "client/cli/load/plan.h"

namespace upsweep::cli::load {

enum class Interruption : uint8_t { kNone, kCancel, kExpire };

// One call to make.
struct Turn {
  // A position in the plan's mix.
  int work = 0;
  Clock::time_point due;
  // False in the warm-up.
  bool measured = false;
  Interruption interruption = Interruption::kNone;
  // When to interrupt it, from 0 to 1.
  double moment = 0;
};

// Deals a run's calls, one at a time. In an open loop their times do not depend on when they are
// asked for, so a backlog takes no memory, and shows as calls that are overdue.
class Schedule {
 public:
  Schedule(const Plan& plan, Clock::time_point start);

  // None once the run is over.
  std::optional<Turn> Next(Clock::time_point now);
  void Stop() { over_ = true; }

  // When the first measured call was due.
  std::optional<Clock::time_point> begin() const { return begin_; }
  // Calls that were due within the run's duration but were not asked for in it; with Poisson
  // arrivals, their expected number.
  int64_t unsent() const { return unsent_; }

 private:
  Clock::time_point NextArrival(Clock::time_point now);

  Plan plan_;
  std::mt19937_64 random_;
  std::discrete_distribution<int> works_;
  Clock::time_point start_;
  // The next one, from the start. In f64, so that gaps are not rounded to a tick.
  Seconds arrival_{0};
  std::optional<Clock::time_point> begin_;
  int64_t measured_ = 0;
  int64_t unsent_ = 0;
  bool over_ = false;
};

}  // namespace upsweep::cli::load

#endif  // UPSWEEP_CLIENT_CLI_LOAD_SCHEDULE_H_
