#ifndef UPSWEEP_CLIENT_CLI_LOAD_TIMETABLE_H_
#define UPSWEEP_CLIENT_CLI_LOAD_TIMETABLE_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "client/cli/load/plan.h"

namespace upsweep::cli::load {

// Runs tasks at given times, on threads of its own. Its destructor drops those not yet begun.
class Timetable {
 public:
  explicit Timetable(int64_t threads);
  ~Timetable();

  void At(Clock::time_point time, std::function<void()> task);

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<Clock::time_point, std::function<void()>> tasks_;
  bool closed_ = false;
  // Last, so that they end first.
  std::vector<std::jthread> threads_;
};

}  // namespace upsweep::cli::load

#endif  // UPSWEEP_CLIENT_CLI_LOAD_TIMETABLE_H_
