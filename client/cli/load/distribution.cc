#include "client/cli/load/distribution.h"

#include <algorithm>
#include <cmath>

namespace upsweep::cli::load {
namespace {

constexpr double kShortest = 1e-9;
constexpr double kLongest = 1e6;
// Bucket i ends at kShortest * 2^(i / kBucketsPerOctave).
constexpr double kBucketsPerOctave = 140;

}  // namespace

void Distribution::Add(double seconds) {
  const double bounded = seconds > kShortest ? std::min(seconds, kLongest) : kShortest;
  const auto bucket =
      static_cast<size_t>(std::ceil(std::log2(bounded / kShortest) * kBucketsPerOctave));
  if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
  ++buckets_[bucket];
  ++count_;
  sum_ += seconds;
  max_ = std::max(max_, seconds);
}

void Distribution::Merge(const Distribution& other) {
  buckets_.resize(std::max(buckets_.size(), other.buckets_.size()));
  for (size_t i = 0; i < other.buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  count_ += other.count_;
  sum_ += other.sum_;
  max_ = std::max(max_, other.max_);
}

double Distribution::Quantile(double share) const {
  const double rank = std::max(share * static_cast<double>(count_), 1.0);
  int64_t seen = 0;
  for (size_t i = 0; i < buckets_.size(); ++i) {
    seen += buckets_[i];
    if (static_cast<double>(seen) < rank) continue;
    return std::min(kShortest * std::exp2(static_cast<double>(i) / kBucketsPerOctave), max_);
  }
  return max_;
}

}  // namespace upsweep::cli::load
