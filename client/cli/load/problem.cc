#include "client/cli/load/problem.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <string_view>

#include "absl/strings/str_format.h"

namespace upsweep::cli::load {
namespace {

// Prime, so that no chunk or piece is a whole number of periods. The coefficient to this power is
// 0, so that a recurrence or a moving average repeats from its second period on.
constexpr int64_t kPeriod = 10007;

// Multiples of 2^-23 in [-1, 1): f64 holds their sums exactly, in any order.
std::vector<float> Fractions(std::mt19937_64& random) {
  std::vector<float> values(kPeriod);
  for (float& value : values) value = static_cast<float>(random() >> 40) * 0x1p-23F - 1;
  return values;
}

// The ratios between signed powers of two around a cycle: their products are exact and bounded.
std::vector<float> Ratios(std::mt19937_64& random) {
  std::vector<float> levels(kPeriod);
  for (float& level : levels) {
    const float sign = random() % 2 == 0 ? 1 : -1;
    level = std::ldexp(sign, static_cast<int>(random() % 41) - 20);
  }
  std::vector<float> values(kPeriod);
  for (int64_t i = 0; i < kPeriod; ++i) values[i] = levels[(i + 1) % kPeriod] / levels[i];
  return values;
}

double Step(Op op, double running, double x) {
  switch (op) {
    case Op::kProd:
      return running * x;
    case Op::kMin:
      return std::min(running, x);
    case Op::kMax:
      return std::max(running, x);
    case Op::kRecurrence:
      return Problem::kCoefficient * running + x;
    case Op::kEwma:
      return (1 - Problem::kAlpha) * running + Problem::kAlpha * x;
    default:
      return running + x;
  }
}

// Has no early exit, so that it vectorises.
bool AllRoundTo(const double* running, double base, std::span<const float> results) {
  int differs = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    differs |= static_cast<float>(base + running[i]) != results[i];
  }
  return differs == 0;
}

// At least 2 ULP of max(|expected|, 1), and less than 4.
bool IsNear(float result, double expected) {
  constexpr double kTolerance = 2 * std::numeric_limits<float>::epsilon();
  return std::abs(result - expected) <= kTolerance * std::max(std::abs(expected), 1.0);
}

}  // namespace

Problem::Problem(Op op, int64_t length, uint64_t seed) : op_(op), length_(length) {
  std::mt19937_64 random(seed);
  period_ = op == Op::kProd ? Ratios(random) : Fractions(random);
  for (int variant = 0; variant < kVariants; ++variant) Solve(variant);
}

void Problem::Solve(int variant) {
  Reference& reference = references_[variant];
  std::vector<float> input(std::min(length_, 2 * kPeriod));
  Fill(Start(variant), input);
  if (op_ == Op::kHistogram) {
    reference.counts.resize(kBins);
    for (int64_t i = 0; i < std::min(length_, kPeriod); ++i) {
      const int64_t repeats = (length_ - i + kPeriod - 1) / kPeriod;
      reference.counts[static_cast<int>((input[i] + 1.0) / 2 * kBins)] += repeats;
    }
    return;
  }
  std::vector<double>& running = reference.running;
  for (const double x : input) {
    const double term = op_ == Op::kLogSumExp ? std::exp(x) : x;
    running.push_back(running.empty() ? term : Step(op_, running.back(), term));
  }
  if (length_ > kPeriod && (op_ == Op::kSum || op_ == Op::kLogSumExp)) {
    reference.growth = running[kPeriod - 1];
  }
}

void Problem::Fill(int64_t position, std::span<float> to) const {
  for (int64_t phase = position % kPeriod; !to.empty(); phase = 0) {
    const int64_t count = std::min<int64_t>(kPeriod - phase, std::ssize(to));
    std::copy_n(period_.begin() + phase, count, to.begin());
    to = to.subspan(count);
  }
}

absl::Status Problem::CheckPart(int variant, int64_t position,
                                std::span<const float> results) const {
  if (position < 0 || position + std::ssize(results) > length_) {
    return absl::DataLossError("there are more results than inputs");
  }
  const Reference& reference = references_[variant];
  while (!results.empty()) {
    const int64_t further = std::max<int64_t>(position / kPeriod - 1, 0);
    const double* running = &reference.running[position - further * kPeriod];
    const double base = static_cast<double>(further) * reference.growth;
    const int64_t count = std::min<int64_t>(kPeriod - position % kPeriod, std::ssize(results));
    if (!IsExact() || !AllRoundTo(running, base, results.first(count))) {
      for (int64_t i = 0; i < count; ++i) {
        const double value = base + running[i];
        const double expected = op_ == Op::kLogSumExp ? std::log(value) : value;
        if (IsExact() ? results[i] == static_cast<float>(expected) : IsNear(results[i], expected)) {
          continue;
        }
        return absl::DataLossError(absl::StrFormat("result %d of %d is %.9g, but should be %.9g",
                                                   position + i, length_, results[i], expected));
      }
    }
    position += count;
    results = results.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status Problem::CheckWhole(int variant, std::span<const float> results) const {
  if (std::ssize(results) != length_) return absl::DataLossError("the result's length is wrong");
  if (IsExact()) return CheckPart(variant, 0, results);

  // A result with the bits of one that passed needs no logarithms.
  const size_t bits = std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(results.data()), results.size_bytes()});
  std::atomic<size_t>& passed = references_[variant].bits;
  if (bits == passed) return absl::OkStatus();
  if (absl::Status near = CheckPart(variant, 0, results); !near.ok()) return near;
  size_t earlier = 0;
  if (passed.compare_exchange_strong(earlier, bits) || earlier == bits) return absl::OkStatus();
  return absl::DataLossError("the same input gave other bits before");
}

absl::Status Problem::CheckCounts(int variant, std::span<const int64_t> counts) const {
  if (counts.size() != kBins) return absl::DataLossError("the number of bins is wrong");
  const auto [found, expected] = std::ranges::mismatch(counts, references_[variant].counts);
  if (found == counts.end()) return absl::OkStatus();
  return absl::DataLossError(absl::StrFormat("bin %d holds %d, but should hold %d",
                                             found - counts.begin(), *found, *expected));
}

}  // namespace upsweep::cli::load
