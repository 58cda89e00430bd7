// Between a job's steps and the kernels library.

#ifndef UPSWEEP_SERVER_STEPS_H_
#define UPSWEEP_SERVER_STEPS_H_

#include <span>

#include "absl/status/status.h"
#include "server/job.h"
#include "upsweep/kernels/environment.h"

namespace upsweep::server {

// Checks a step before its tensors have a place.
absl::Status CheckStep(const Job& job, const ScanStep& step);

// `addresses` says where each of the job's tensors is on the device.
absl::Status LaunchStep(const Job& job, const Step& step, std::span<void* const> addresses,
                        const kernels::Environment& environment);

// Once the results are back: the error that the step's values caused, if any.
absl::Status FaultOf(const Job& job, const Step& step);

}  // namespace upsweep::server

#endif  // UPSWEEP_SERVER_STEPS_H_
