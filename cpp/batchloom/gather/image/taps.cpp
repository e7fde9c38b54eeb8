#include "batchloom/gather/image/taps.h"

#include <cmath>
#include <numbers>

namespace batchloom::image {
namespace {

double box(double offset) { return offset > -0.5 && offset <= 0.5 ? 1 : 0; }

double triangle(double offset) { return std::max(1 - std::abs(offset), 0.0); }

// Keys's cubic convolution (1981), with a = -0.5.
double cubic(double offset) {
  const double distance = std::abs(offset);
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * -0.5 : 0;
}

double sinc(double offset) {
  const double angle = offset * std::numbers::pi;
  return offset == 0 ? 1 : std::sin(angle) / angle;
}

double lanczos(double offset) {
  return offset >= -3 && offset < 3 ? sinc(offset) * sinc(offset / 3) : 0;
}

double hamming(double offset) {
  if (offset == 0) return 1;
  const double window = 0.54F + 0.46F * std::cos(offset * std::numbers::pi);
  return std::abs(offset) < 1 ? sinc(offset) * window : 0;
}

struct Curve {
  double (*weight)(double offset);
  double reach;
};

Curve filter_of(Interpolation interpolation) {
  if (interpolation == Interpolation::bilinear) return {triangle, 1};
  if (interpolation == Interpolation::bicubic) return {cubic, 2};
  if (interpolation == Interpolation::lanczos) return {lanczos, 3};
  return interpolation == Interpolation::box ? Curve{box, 0.5} : Curve{hamming, 1};
}

}  // namespace

Taps::Taps(int64_t from, int64_t to, Range wanted, Interpolation interpolation, Sample sample)
    : source_(wanted) {
  if (from == to || wanted.size() == 0) return;
  firsts_.reserve(wanted.size());
  offsets_.reserve(wanted.size() + 1);
  offsets_.push_back(0);
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  if (interpolation == Interpolation::nearest || sample == Sample::palette_index) {
    pick_nearest(from, scale, wanted, sample);
  } else {
    weigh(from, scale, wanted, interpolation);
  }
  source_ = {firsts_.front(), firsts_.back() + std::ssize(weights(size() - 1))};
  fixed_.resize(weights_.size());
  std::ranges::transform(weights_, fixed_.begin(), [](double weight) {
    return static_cast<std::int32_t>(weight * (1 << kWeightBits) + std::copysign(0.5, weight));
  });
}

// A centre that falls between two pixels goes where rounding sends it. Pillow finds centres by
// repeated addition, but for 16-bit images by multiplication.
void Taps::pick_nearest(int64_t from, double scale, Range wanted, Sample sample) {
  double centre = scale * 0.5;
  for (int64_t place = 0; place < wanted.end; ++place, centre += scale) {
    if (place < wanted.begin) continue;
    if (sample == Sample::uint16) centre = (static_cast<double>(place) + 0.5) * scale;
    firsts_.push_back(std::min(static_cast<int64_t>(centre), from - 1));
    offsets_.push_back(size());
  }
  weights_.assign(size(), 1);
}

void Taps::weigh(int64_t from, double scale, Range wanted, Interpolation interpolation) {
  const Curve filter = filter_of(interpolation);
  const double stretch = std::max(scale, 1.0);  // of the filter, which is what antialiases
  const double reach = filter.reach * stretch;
  const double shrink = 1 / stretch;
  weights_.reserve(wanted.size() * static_cast<int64_t>(2 * reach + 1));
  for (int64_t place = wanted.begin; place < wanted.end; ++place) {
    const double centre = (static_cast<double>(place) + 0.5) * scale;
    // NOLINTBEGIN(bugprone-incorrect-roundings): these are Pillow's
    const int64_t first = std::max<int64_t>(static_cast<int64_t>(centre - reach + 0.5), 0);
    const int64_t end = std::min(static_cast<int64_t>(centre + reach + 0.5), from);
    // NOLINTEND(bugprone-incorrect-roundings)
    double total = 0;
    for (int64_t tap = first; tap < end; ++tap) {
      const double offset = (static_cast<double>(tap) - centre + 0.5) * shrink;
      total += weights_.emplace_back(filter.weight(offset));
    }
    for (double& weight : std::span(weights_).last(end - first)) weight /= total != 0 ? total : 1;
    firsts_.push_back(first);
    offsets_.push_back(std::ssize(weights_));
  }
}

}  // namespace batchloom::image
