// Makes even edges, and finds a sample's slot among any edges.

#ifndef UPSWEEP_KERNELS_HISTOGRAM_BINNER_H_
#define UPSWEEP_KERNELS_HISTOGRAM_BINNER_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "upsweep/kernels/histogram/plan.h"
#include "upsweep/kernels/histogram/sample.h"

namespace upsweep::kernels {

// One row of even edges.
class EvenEdges {
 public:
  UPSWEEP_INLINE EvenEdges(const TargetPlan& plan, int64_t row)
      : low_(plan.low), high_(plan.high), bins_(plan.bins), f32_(plan.f32_edges) {
    if (plan.automatic && plan.notes[row].low != ~uint64_t{0}) {
      low_ = FromOrderedBits(plan.notes[row].low);
      high_ = FromOrderedBits(~plan.notes[row].high);
    }
    if (low_ == high_) {
      low_ -= 0.5;
      high_ += 0.5;
    }
    step_ = (high_ - low_) / bins_;
  }

  UPSWEEP_INLINE double low() const { return low_; }
  UPSWEEP_INLINE double step() const { return step_; }

  // numpy.linspace, operation for operation.
  UPSWEEP_INLINE double AsNumPy(int32_t i) const {
    const double edge = i == bins_ ? high_ : i * step_ + low_;
    return f32_ ? static_cast<float>(edge) : edge;
  }

  UPSWEEP_INLINE double InF64(int32_t i) const {
    if (i == bins_) return high_;
    if (step_ < kInfinity) return i * step_ + low_;
    return 2 * (i * ((high_ / 2 - low_ / 2) / bins_) + low_ / 2);
  }

 private:
  double low_;
  double high_;
  double step_;
  int32_t bins_;
  bool f32_;
};

// Places a value on the scale where edge i is near i. It never decreases as the value grows.
template <class Real>
struct BinScale {
  Real origin;
  Real factor;

  static UPSWEEP_INLINE BinScale Of(double origin, double factor) {
    return {static_cast<Real>(origin), static_cast<Real>(factor)};
  }

  UPSWEEP_INLINE Real operator()(Real x) const { return (x - origin) * factor; }
};

UPSWEEP_INLINE bool Rises(double from, double to) {
  return -kInfinity < from && from < to && to < kInfinity;
}

// These two steps run for each edge of each row, one after the other.
UPSWEEP_INLINE void TryNumPyEdge(const TargetPlan& plan, const EvenEdges& edges, int64_t row,
                                 int32_t i) {
  if (i > 0 && !Rises(edges.AsNumPy(i - 1), edges.AsNumPy(i))) {
    AtomicLower(&plan.notes[row].numpy_usable, 0);
  }
}

template <class Real>
UPSWEEP_INLINE void SettleEdge(const TargetPlan& plan, const EvenEdges& edges, int64_t row,
                               int32_t i) {
  const bool as_numpy = plan.notes[row].numpy_usable != 0;
  const double edge = as_numpy ? edges.AsNumPy(i) : edges.InF64(i);
  plan.edges[row * (plan.bins + 1) + i] = edge;
  if (!as_numpy && i > 0 && !Rises(edges.InF64(i - 1), edge)) AtomicLower(plan.collapse, row);
  const double factor = 1 / edges.step();
  if (i == 0) {
    plan.notes[row].origin = edges.low();
    plan.notes[row].factor = factor;
  }
  const auto scale = BinScale<Real>::Of(edges.low(), factor);
  // A Real that is less or greater than the rounded edge is so against the edge itself.
  const auto rounded = static_cast<Real>(edge);
  const auto under = [&] {
    return rounded < edge ? rounded : std::nextafter(rounded, static_cast<Real>(-kInfinity));
  };
  // An automatic range is seldom sharp, and may have edges for each of many rows.
  if (plan.automatic ? i == 0 : !(scale(under()) < static_cast<double>(i)))
    AtomicLower(&plan.notes[row].sharp, 0);
  const double stray = fabs(scale(rounded) - static_cast<double>(i));
  AtomicLower(&plan.notes[row].margin, ~BitCast<uint64_t>(IsNan(stray) ? +kInfinity : stray));
}

// Finds the slots of one row's samples.
//
// No even edge strays from its number on the BinScale by more than a measured margin. So a sample
// that is farther than that from the nearest number is on the same side of that edge, and only the
// others need a look at the edge itself. On a sharp scale, such as that of unit bins, a sample that
// reaches a number has also reached its edge.
template <class T>
class Binner {
 public:
  using Real = GuessType<T>;
  static constexpr int32_t kUnsure = -1;
  // Adding it rounds to an integer, which is then in the low bits.
  static constexpr Real kShifter = sizeof(Real) == 4 ? 0x1.8p23 : 0x1.8p52;

  UPSWEEP_INLINE Binner(const TargetPlan& plan, int64_t row)
      : edges_(plan.edges + row * plan.edges_per_row * (plan.bins + 1)),
        bins_(plan.bins),
        closed_(!plan.half_open),
        absolute_(plan.absolute) {
    if (plan.notes == nullptr || bins_ >= kShifter / 3) return;
    row *= plan.edges_per_row;
    const auto margin = BitCast<double>(~plan.notes[row].margin);
    if (margin > 0.45) return;
    scale_ = BinScale<Real>::Of(plan.notes[row].origin, plan.notes[row].factor);
    // Rounded up.
    margin_ = static_cast<Real>(margin * 1.001 + 0x1p-100);
    sharp_bins_ = plan.notes[row].sharp != 0 ? bins_ : 0;
  }

  UPSWEEP_INLINE int32_t SlotOf(T element) const {
    const int32_t guess = Guess(element);
    return guess != kUnsure ? guess : Search(element);
  }

  // The slot, or kUnsure. It has no branch and reads no memory.
  UPSWEEP_INLINE int32_t Guess(T element) const {
    const Nearest nearest = NearestEdge(GuessValue(element, absolute_));
    const bool reaches = nearest.distance >= 0;
    const bool is_sure = (Max(nearest.distance, -nearest.distance) > margin_) |
                         (reaches & (nearest.edge < sharp_bins_));
    return is_sure ? nearest.edge + (reaches ? 1 : 0) : kUnsure;
  }

  UPSWEEP_INLINE int32_t Search(T element) const {
    const Sample sample = SampleOf(element, absolute_);
    if (IsNan(sample.down)) return bins_ + 2;
    // The slot is the number of edges at or below the sample.
    int32_t slot = 0;
    if (guesses()) {
      const int32_t edge = NearestEdge(GuessValue(element, absolute_)).edge;
      slot = edge + (edges_[edge] <= sample.down ? 1 : 0);
    } else {
      slot = LastAtMost(0, bins_ + 2, sample.down, [this](int32_t i) { return edges_[i - 1]; });
    }
    return slot > bins_ && closed_ && sample.up <= edges_[bins_] ? bins_ : slot;
  }

  struct Nearest {
    int32_t edge;
    Real distance;
  };

  // On the BinScale, for a sample's GuessValue. Only if it guesses.
  UPSWEEP_INLINE Nearest NearestEdge(Real value) const {
    using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
    const Real place = scale_(value);
#ifdef __CUDA_ARCH__
    // One instruction each, and NaN gets an edge too.
    const Real shifted = fmin(fmax(place, Real{0}), static_cast<Real>(bins_)) + kShifter;
#else
    const Real shifted = Clamp<Real>(place, 0, static_cast<Real>(bins_)) + kShifter;
#endif
    return {static_cast<int32_t>(BitCast<Bits>(shifted) - BitCast<Bits>(Real{kShifter})),
            place - (shifted - kShifter)};
  }

  UPSWEEP_INLINE Real PlaceOf(Real value) const { return scale_(value); }
  UPSWEEP_INLINE bool guesses() const { return margin_ < 1; }
  UPSWEEP_INLINE Real margin() const { return margin_; }
  UPSWEEP_INLINE bool is_sharp() const { return sharp_bins_ > 0; }
  UPSWEEP_INLINE const double* edges() const { return edges_; }
  UPSWEEP_INLINE bool closed() const { return closed_; }

 private:
  const double* edges_;
  int32_t bins_;
  bool closed_;
  bool absolute_;
  BinScale<Real> scale_{0, 0};
  Real margin_ = kInfinity;
  // All of them, or none.
  int32_t sharp_bins_ = 0;
};

}  // namespace upsweep::kernels

#endif  // UPSWEEP_KERNELS_HISTOGRAM_BINNER_H_
