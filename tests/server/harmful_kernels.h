// Kernels that break a GPU's context, for tests that run in a process of their own.

#ifndef UPSWEEP_TESTS_SERVER_HARMFUL_KERNELS_H_
#define UPSWEEP_TESTS_SERVER_HARMFUL_KERNELS_H_

#include "upsweep/kernels/environment.h"

namespace upsweep::server::test {

// A sticky error.
void WriteOutOfBounds(kernels::Stream stream);

void SpinForTwoSeconds(kernels::Stream stream);

}  // namespace upsweep::server::test

#endif  // UPSWEEP_TESTS_SERVER_HARMFUL_KERNELS_H_
