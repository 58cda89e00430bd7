#ifndef UPSWEEP_CLIENT_CLI_LOAD_DISTRIBUTION_H_
#define UPSWEEP_CLIENT_CLI_LOAD_DISTRIBUTION_H_

#include <cstdint>
#include <vector>

namespace upsweep::cli::load {

// Any number of times in seconds, in bounded memory. With none, every figure is 0.
class Distribution {
 public:
  void Add(double seconds);
  void Merge(const Distribution& other);

  double mean() const { return count_ == 0 ? 0 : sum_ / static_cast<double>(count_); }
  double max() const { return max_; }
  // The least time that `share` of them do not exceed, rounded up by at most 0.5% or 1 ns.
  double Quantile(double share) const;

 private:
  // By the logarithm of the time.
  std::vector<int64_t> buckets_;
  int64_t count_ = 0;
  double sum_ = 0;
  double max_ = 0;
};

}  // namespace upsweep::cli::load

#endif  // UPSWEEP_CLIENT_CLI_LOAD_DISTRIBUTION_H_
