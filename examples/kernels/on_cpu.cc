// A built-in operator and one's own, in host memory.

#include <iostream>
#include <vector>

#include "reservoir.h"

int main() {
  namespace uk = upsweep::kernels;
  const std::vector<float> flows = {7, 7, -20, 3};
  std::vector<float> sums(flows.size());
  std::vector<float> levels(flows.size());

  absl::Status status =
      uk::Scan(uk::Operator::kSum, {}, {.input = uk::ViewOf(flows), .output = uk::ViewOf(sums)},
               uk::Environment::Cpu());
  status.Update(uk::ScanWith(example::Reservoir{10}, {},
                             {.input = uk::ViewOf(flows), .output = uk::ViewOf(levels)},
                             uk::Environment::Cpu()));
  std::cout << status << ": the sum is " << sums.back() << ", the level " << levels.back() << '\n';
  const bool right =
      sums == std::vector<float>{7, 14, -6, -3} && levels == std::vector<float>{7, 10, 0, 3};
  return status.ok() && right ? 0 : 1;
}
