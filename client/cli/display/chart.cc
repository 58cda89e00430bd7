#include "client/cli/display/chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "client/cli/display/text.h"

namespace upsweep::cli {
namespace {

// In pixels.
constexpr double kWidth = 880;
constexpr double kRight = kWidth - 44;
constexpr double kTitleHeight = 48;
constexpr double kLegendRow = 20;
constexpr double kPlotHeight = 320;
constexpr double kFootHeight = 62;
constexpr double kCharacterWidth = 7.6;

constexpr int kMaxLabelWidth = 24;

// The first three suit an image's channels.
constexpr std::array<absl::string_view, kMaxSeries> kColours = {
    "#d1493f", "#2a9d5c", "#2b6cc4", "#6b6b76", "#e0a010", "#8e55b5", "#22aec7", "#8a5a2b"};

absl::string_view Colour(const Panel& panel, size_t series) {
  return kColours[panel.series.size() == 1 ? 2 : series % kColours.size()];
}

std::string Escaped(absl::string_view text, int max_width) {
  return absl::StrReplaceAll(Printable(text, max_width),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

bool Shows(const Axis& axis, double value) {
  return std::isfinite(value) && (!axis.log || value > 0);
}

bool Shows(const Panel& panel, const Point& point) {
  return Shows(panel.x, point.x) && Shows(panel.y, point.y);
}

// The part of an axis that a panel shows. It computes in long double, in which the span between
// any two doubles neither overflows nor vanishes.
class Scale {
 public:
  Scale(const Panel& panel, const Axis& axis, double Point::* coordinate) : axis_(axis) {
    for (const Series& series : panel.series) {
      for (const Point& point : series.points) {
        if (Shows(panel, point)) Include(Position(point.*coordinate));
      }
    }
    if (low_ > high_ || (axis.from_zero && !axis.log)) Include(0);
    if (low_ == high_) {
      const long double margin = axis.log || low_ == 0 || axis.integers ? 1 : std::abs(low_) / 10;
      if (low_ != 0) low_ -= margin;
      high_ += margin;
    }
    if (coordinate == &Point::y) {
      const long double margin = (high_ - low_) / 25;
      if (low_ != 0 || axis.log) low_ -= margin;
      high_ += margin;
    }
  }

  // From 0 at one end to 1 at the other.
  double Fraction(double value) const {
    return static_cast<double>((Position(value) - low_) / (high_ - low_));
  }

  std::vector<Tick> Ticks() const {
    std::vector<Tick> ticks = axis_.ticks;
    if (ticks.empty()) {
      const std::vector<double> values = axis_.log && high_ - low_ > 1 ? Decades() : RoundNumbers();
      const std::vector<std::string> labels = DistinctLabels(values);
      for (size_t i = 0; i < values.size(); ++i) ticks.push_back({values[i], labels[i]});
    }
    std::erase_if(ticks, [this](const Tick& tick) {
      return !Shows(axis_, tick.value) || std::abs(Fraction(tick.value) - 0.5) > 0.501;
    });
    return ticks;
  }

 private:
  long double Position(double value) const { return axis_.log ? std::log10(value) : value; }

  void Include(long double position) {
    low_ = std::min(low_, position);
    high_ = std::max(high_, position);
  }

  std::vector<double> RoundNumbers() const {
    const long double low = axis_.log ? std::pow(10.0L, low_) : low_;
    const long double high = axis_.log ? std::pow(10.0L, high_) : high_;
    const long double least = std::max((high - low) / 8, axis_.integers ? 1.0L : 0.0L);
    const long double power = std::pow(10.0L, std::floor(std::log10(least)));
    long double step = 10 * power;
    for (const int factor : {5, 2, 1}) {
      if (factor * power >= least) step = factor * power;
    }
    std::vector<double> values;
    for (int i = 0; i <= 8; ++i) {
      const auto value = static_cast<double>((std::ceil(low / step) + i) * step);
      if (value <= high && (values.empty() || value > values.back())) values.push_back(value);
    }
    return values;
  }

  std::vector<double> Decades() const {
    const int step = static_cast<int>(std::ceil((high_ - low_) / 8));
    std::vector<double> values;
    for (int exponent = static_cast<int>(std::floor(low_)); exponent <= high_; exponent += step) {
      for (const int factor : {1, 2, 5}) {
        if (factor == 1 || high_ - low_ < 3) values.push_back(factor * std::pow(10.0, exponent));
      }
    }
    return values;
  }

  const Axis& axis_;
  long double low_ = std::numeric_limits<long double>::infinity();
  long double high_ = -low_;
};

class PanelDrawing {
 public:
  PanelDrawing(const Panel& panel, double left, double top, std::string* svg)
      : panel_(panel),
        x_(panel, panel.x, &Point::x),
        y_(panel, panel.y, &Point::y),
        left_(left),
        top_(top),
        svg_(svg) {}

  // Returns where the next panel starts.
  double Draw() {
    DrawLegend();
    DrawAxes();
    for (size_t i = 0; i < panel_.series.size(); ++i) {
      DrawSeries(panel_.series[i], Colour(panel_, i));
    }
    return top_ + kPlotHeight + kFootHeight;
  }

 private:
  double X(double value) const { return left_ + (x_.Fraction(value) * (kRight - left_)); }
  double Y(double value) const { return top_ + ((1 - y_.Fraction(value)) * kPlotHeight); }

  void Text(double x, double y, absl::string_view anchor, absl::string_view text, int max_width) {
    absl::StrAppendFormat(svg_, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y,
                          anchor, Escaped(text, max_width));
  }

  void DrawLegend() {
    double x = kRight;
    for (size_t i = 0; i < panel_.series.size(); ++i) {
      const std::string& name = panel_.series[i].name;
      if (name.empty()) continue;
      const double width = 36 + (kCharacterWidth * Width(Printable(name, kMaxLabelWidth)));
      if (x + width > kRight) {
        x = left_;
        top_ += kLegendRow;
      }
      absl::StrAppendFormat(svg_, "<rect x='%.1f' y='%.1f' width='11' height='11' fill='%s'/>\n", x,
                            top_ - 20, Colour(panel_, i));
      Text(x + 16, top_ - 10, "start", name, kMaxLabelWidth);
      x += width;
    }
  }

  void DrawAxes() {
    const double bottom = top_ + kPlotHeight;
    std::string grid;
    for (const Tick& tick : y_.Ticks()) {
      absl::StrAppendFormat(&grid, "M%.1f %.1fH%.1f", left_, Y(tick.value), kRight);
      Text(left_ - 8, Y(tick.value) + 4, "end", tick.label, kMaxLabelWidth);
    }
    double free_from = 0;
    for (const Tick& tick : x_.Ticks()) {
      const double x = X(tick.value);
      const double half = kCharacterWidth * Width(Printable(tick.label, kMaxLabelWidth)) / 2;
      absl::StrAppendFormat(&grid, "M%.1f %.1fV%.1f", x, top_, bottom + 4);
      if (x - half < free_from || x + half > kWidth) continue;
      Text(x, bottom + 19, "middle", tick.label, kMaxLabelWidth);
      free_from = x + half + 8;
    }
    absl::StrAppendFormat(svg_, "<path d='%s' stroke='#e4e4e8' fill='none'/>\n", grid);
    absl::StrAppendFormat(svg_, "<path d='M%.1f %.1fV%.1fH%.1f' stroke='#888' fill='none'/>\n",
                          left_, top_, bottom, kRight);
    Text((left_ + kRight) / 2, bottom + 41, "middle", panel_.x.title, 90);
    *svg_ += "<g transform='rotate(-90)'>";
    Text(-(top_ + bottom) / 2, 22, "middle", panel_.y.title, 44);
    *svg_ += "</g>\n";
  }

  void DrawSeries(const Series& series, absl::string_view colour) {
    const std::vector<Point>& points = series.points;
    const auto shows = [&](size_t i) { return i < points.size() && Shows(panel_, points[i]); };
    std::string path;
    std::string marks;
    for (size_t i = 0; i < points.size(); ++i) {
      if (!shows(i)) continue;
      const double x = X(points[i].x);
      const double y = Y(points[i].y);
      const bool joined = shows(i - 1);
      absl::StrAppendFormat(&path, "%c%.1f %.1f", joined ? 'L' : 'M', x, y);
      // A point between two gaps would otherwise be invisible.
      if (panel_.style == Panel::Style::kMarkedLines || (!joined && !shows(i + 1))) {
        absl::StrAppendFormat(&marks, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n", x, y,
                              colour);
      }
    }
    absl::StrAppendFormat(svg_,
                          "<path class='series' d='%s' stroke='%s' stroke-width='1.5' "
                          "stroke-linejoin='round' fill='%s' fill-opacity='0.22'/>\n%s",
                          path, colour, panel_.style == Panel::Style::kAreas ? colour : "none",
                          marks);
  }

  const Panel& panel_;
  const Scale x_;
  const Scale y_;
  const double left_;
  double top_;
  std::string* svg_;
};

// Shared, so that the panels line up.
double LeftMargin(std::span<const Panel> panels) {
  int widest = 0;
  for (const Panel& panel : panels) {
    for (const Tick& tick : Scale(panel, panel.y, &Point::y).Ticks()) {
      widest = std::max(widest, Width(Printable(tick.label, kMaxLabelWidth)));
    }
  }
  return 44 + (kCharacterWidth * widest);
}

}  // namespace

std::string RenderSvg(absl::string_view title, std::span<const Panel> panels) {
  const double left = LeftMargin(panels);
  std::string body;
  double height = kTitleHeight;
  for (const Panel& panel : panels) height = PanelDrawing(panel, left, height, &body).Draw();
  const std::string heading = Escaped(title, 80);
  return absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f' viewBox='0 0 %.0f %.0f' "
      "font-family='sans-serif' font-size='12' fill='#333'>\n<title>%s</title>\n"
      "<rect width='100%%' height='100%%' fill='white'/>\n"
      "<text x='%.1f' y='28' font-size='15' font-weight='bold'>%s</text>\n%s</svg>\n",
      kWidth, height, kWidth, height, heading, left, heading, body);
}

}  // namespace upsweep::cli
