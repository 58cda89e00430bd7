#include "client/cli/display/sketch.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace upsweep::cli {
namespace {

// Half as many are still more than a chart has pixels.
constexpr size_t kMaxStretches = 2048;

}  // namespace

void Sketch::Stretch::Add(const Point& point) {
  if (!std::isfinite(point.y)) {
    gap = point;
    return;
  }
  if (!first) first = lowest = highest = point;
  if (point.y < lowest->y) lowest = point;
  if (point.y > highest->y) highest = point;
  last = point;
}

std::vector<Point> Sketch::Stretch::Points() const {
  std::vector<Point> points;
  for (const std::optional<Point>& point : {first, lowest, highest, last, gap}) {
    if (point && std::ranges::count(points, point->x, &Point::x) == 0) points.push_back(*point);
  }
  std::ranges::sort(points, {}, &Point::x);
  return points;
}

void Sketch::Add(double value) {
  if (count_ >> shift_ == kMaxStretches) {
    std::vector<Stretch> longer(kMaxStretches / 2);
    for (size_t i = 0; i < kMaxStretches; ++i) {
      for (const Point& point : stretches_[i].Points()) longer[i / 2].Add(point);
    }
    stretches_ = std::move(longer);
    ++shift_;
  }
  if (count_ >> shift_ == std::ssize(stretches_)) stretches_.emplace_back();
  stretches_.back().Add({static_cast<double>(count_++), value});
}

std::vector<Point> Sketch::Points() const {
  std::vector<Point> points;
  for (Stretch stretch : stretches_) {
    // A gap that is narrower than a pixel would break the line into dots.
    if (stretch.first) stretch.gap.reset();
    for (const Point& point : stretch.Points()) points.push_back(point);
  }
  return points;
}

}  // namespace upsweep::cli
