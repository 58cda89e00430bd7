// An operator of one's own: the level of a reservoir that flows fill and drain, and that can
// neither overflow nor go below empty. The order of the flows matters, so it does not commute.

#ifndef UPSWEEP_EXAMPLES_KERNELS_RESERVOIR_H_
#define UPSWEEP_EXAMPLES_KERNELS_RESERVOIR_H_

#include "upsweep/kernels/custom_scan.h"

namespace example {

namespace uk = upsweep::kernels;

struct Reservoir {
  using Value = double;

  // A run of flows takes a level to clamp(level + change, low, high).
  struct State {
    double change;
    double low;
    double high;
  };

  double capacity;

  UPSWEEP_INLINE State Identity() const { return {0, -uk::kInfinity, uk::kInfinity}; }
  UPSWEEP_INLINE State Seed(double level) const { return {0, level, level}; }

  UPSWEEP_INLINE State Append(State run, uk::Element<double> flow) const {
    return Combine(run, {flow.value, 0, capacity});
  }

  UPSWEEP_INLINE State Combine(State first, State then) const {
    return {first.change + then.change, uk::Clamp(first.low + then.change, then.low, then.high),
            uk::Clamp(first.high + then.change, then.low, then.high)};
  }

  // Without `init`, the reservoir starts empty.
  UPSWEEP_INLINE double Finish(State run) const { return uk::Clamp(run.change, run.low, run.high); }
};

}  // namespace example

#endif  // UPSWEEP_EXAMPLES_KERNELS_RESERVOIR_H_
