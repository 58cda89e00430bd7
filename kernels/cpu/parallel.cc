#include "upsweep/kernels/cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

namespace upsweep::kernels::cpu {

int ThreadsFor(int64_t elements, const Environment& environment) {
  // Some 200 microseconds of work, against 20 to start a thread.
  constexpr int64_t kElementsPerThread = 1 << 18;
  const int most = std::clamp(environment.threads, 1, kMaxThreads);
  return static_cast<int>(std::clamp<int64_t>(elements / kElementsPerThread, 1, most));
}

void ParallelFor(int64_t count, int threads, absl::FunctionRef<void(int64_t, int64_t, int)> work) {
  if (threads <= 1) return work(0, count, 0);
  // Many more shares than threads, as items may be very uneven.
  const int64_t share = std::max<int64_t>(1, count / (int64_t{16} * threads));
  std::atomic<int64_t> next = 0;
  const auto take_shares = [&](int thread) {
    for (int64_t begin = next.fetch_add(share); begin < count; begin = next.fetch_add(share)) {
      work(begin, std::min(begin + share, count), thread);
    }
  };
  std::vector<std::jthread> helpers;
  for (int thread = 1; thread < threads; ++thread) {
    try {
      helpers.emplace_back(take_shares, thread);
    } catch (const std::system_error&) {
      break;  // The threads that did start take all the shares.
    }
  }
  take_shares(0);
}

}  // namespace upsweep::kernels::cpu
