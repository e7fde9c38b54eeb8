#include "batchloom/gather/image/taps.h"

#include <cmath>

namespace batchloom::image {
namespace {

double triangle(double distance) { return distance < 1 ? 1 - distance : 0; }

// Keys's cubic convolution (1981), with a = -0.5.
double cubic(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * -0.5 : 0;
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
  const bool linear = interpolation == Interpolation::bilinear;
  const double stretch = std::max(scale, 1.0);  // of the filter, which is what antialiases
  const double reach = (linear ? 1 : 2) * stretch;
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
      const double distance = std::abs((static_cast<double>(tap) - centre + 0.5) * shrink);
      total += weights_.emplace_back(linear ? triangle(distance) : cubic(distance));
    }
    for (double& weight : std::span(weights_).last(end - first)) weight /= total;
    firsts_.push_back(first);
    offsets_.push_back(std::ssize(weights_));
  }
}

}  // namespace batchloom::image
