#ifndef UPSWEEP_CLIENT_CLI_LOAD_DRIVER_H_
#define UPSWEEP_CLIENT_CLI_LOAD_DRIVER_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/load/plan.h"
#include "client/cli/load/tally.h"
#include "upsweep/client.h"

namespace upsweep::cli::load {

// The measured calls of a run, and every wrong reply, in the warm-up too.
struct Results {
  // In the order of the plan's mix.
  std::vector<Tally> tallies;
  // From when the first was due until the last had ended and been checked.
  double seconds = 0;
  int64_t unsent = 0;

  Tally Total() const;
};

// Carries out a plan. Several times a second `watch` sees the results so far, and may end the run
// early by returning false. Fails only if the inputs cannot be put in their places.
absl::StatusOr<Results> Drive(const Plan& plan, const Client& client,
                              const std::function<bool(const Results&)>& watch);

}  // namespace upsweep::cli::load

#endif  // UPSWEEP_CLIENT_CLI_LOAD_DRIVER_H_
