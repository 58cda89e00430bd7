#ifndef UPSWEEP_SERVER_TELEMETRY_THROTTLE_H_
#define UPSWEEP_SERVER_TELEMETRY_THROTTLE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

namespace upsweep::server {

// Lets about five events through each second, so that a flood of them cannot fill the log.
class Throttle {
 public:
  // If this event may pass: how many were held back since the last that did.
  std::optional<int64_t> Pass() {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    const int64_t second = std::chrono::duration_cast<std::chrono::seconds>(now).count();
    int64_t last = second_;
    if (last < second && second_.compare_exchange_strong(last, second)) passed_ = 0;
    if (passed_ < kEachSecond && passed_.fetch_add(1) < kEachSecond) return held_back_.exchange(0);
    ++held_back_;
    return std::nullopt;
  }

 private:
  static constexpr int kEachSecond = 5;

  std::atomic<int64_t> second_ = 0;
  std::atomic<int> passed_ = 0;
  std::atomic<int64_t> held_back_ = 0;
};

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_TELEMETRY_THROTTLE_H_
