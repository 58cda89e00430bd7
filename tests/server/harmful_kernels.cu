#include "tests/server/harmful_kernels.h"

namespace upsweep::server::test {
namespace {

__global__ void Write(int* to) { *to = 1; }

__global__ void Spin() {
  // Each sleep takes from none to two milliseconds, and one on average.
  for (int i = 0; i < 2000; ++i) __nanosleep(1000000);
}

}  // namespace

void WriteOutOfBounds(kernels::Stream stream) { Write<<<1, 1, 0, stream>>>(nullptr); }

void SpinForTwoSeconds(kernels::Stream stream) { Spin<<<1, 1, 0, stream>>>(); }

}  // namespace upsweep::server::test
