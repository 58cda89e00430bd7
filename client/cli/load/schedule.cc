#include "client/cli/load/schedule.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <vector>

namespace upsweep::cli::load {

Schedule::Schedule(const Plan& plan, Clock::time_point start)
    : plan_(plan), random_(plan.seed), start_(start) {
  std::vector<double> weights;
  std::ranges::transform(plan.Mix(), std::back_inserter(weights), &Weighted<Work>::weight);
  works_ = {weights.begin(), weights.end()};
}

Clock::time_point Schedule::NextArrival(Clock::time_point now) {
  // The measured calls do not inherit the warm-up's backlog.
  if (!begin_ && now - start_ >= plan_.warm_up)
    arrival_ = std::max<Seconds>(arrival_, now - start_);
  const Clock::time_point due = start_ + std::chrono::round<Clock::duration>(arrival_);
  const double gap = plan_.poisson ? std::exponential_distribution()(random_) : 1;
  arrival_ += Seconds(gap / *plan_.rate);
  return due;
}

std::optional<Turn> Schedule::Next(Clock::time_point now) {
  if (over_ || measured_ == plan_.calls) return std::nullopt;
  Turn turn{.due = plan_.rate ? NextArrival(now) : now};
  turn.measured = turn.due - start_ >= plan_.warm_up;
  if (turn.measured) {
    if (!begin_) begin_ = turn.due;
    if (plan_.duration && std::max(turn.due, now) - *begin_ >= *plan_.duration) {
      const Seconds left = *plan_.duration - (turn.due - *begin_);
      unsent_ = std::llround(std::max(left.count(), 0.0) * plan_.rate.value_or(0));
      if (plan_.calls) unsent_ = std::min(unsent_, *plan_.calls - measured_);
      over_ = true;
      return std::nullopt;
    }
    ++measured_;
  }
  turn.work = works_(random_);
  std::uniform_real_distribution uniform;
  if (const double lot = uniform(random_); lot < plan_.cancel_share + plan_.expire_share) {
    turn.interruption = lot < plan_.cancel_share ? Interruption::kCancel : Interruption::kExpire;
    turn.moment = uniform(random_);
  }
  return turn;
}

}  // namespace upsweep::cli::load
