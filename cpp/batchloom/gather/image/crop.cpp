#include "batchloom/gather/image/crop.h"

#include <cmath>

namespace batchloom::image {
namespace {

enum Draw { kTop, kLeft, kFlip, kFirstAttempt };

constexpr int kAttempts = 10;

int64_t place(const CropOptions& options, int64_t spare, Key key, Draw draw) {
  if (options.crop != CropKind::center) {
    return std::min<int64_t>(spare, 0) + static_cast<int64_t>(key.below(std::abs(spare) + 1, draw));
  }
  const int64_t half = spare / 2;
  return spare > 0 && spare % 2 == 1 ? half + half % 2 : half;  // a tie goes to the even side
}

// `base` to the power of a fraction of 1, given as its bits. Square roots round alike on every
// platform, and std::pow does not.
double power(double base, uint64_t fraction) {
  double result = 1;
  for (int bit = 63; bit >= 40; --bit) {
    base = std::sqrt(base);
    result *= (fraction >> bit & 1) ? base : 1;
  }
  return result;
}

// Inception's crop (Szegedy et al., 2015), with the distribution of torchvision's
// RandomResizedCrop.
Box random_box(const CropOptions& options, Size image, Key key) {
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  const auto [least, most] = options.scale;
  const auto [narrowest, widest] = options.ratio;
  for (int draw = kFirstAttempt; draw < kFirstAttempt + 2 * kAttempts; draw += 2) {
    const double area = height * width * (least + (most - least) * key.unit(draw));
    const double ratio = narrowest * power(widest / narrowest, key.word(draw + 1));
    const double rows = std::nearbyint(std::sqrt(area / ratio));
    const double columns = std::nearbyint(std::sqrt(area * ratio));
    if (rows >= 1 && rows <= height && columns >= 1 && columns <= width) {
      const Size size{static_cast<int64_t>(rows), static_cast<int64_t>(columns)};
      return {place(options, image.height - size.height, key, kTop),
              place(options, image.width - size.width, key, kLeft), size.height, size.width};
    }
  }
  // The largest centred box whose shape is allowed.
  const auto side = [](double wanted, double limit) {
    return static_cast<int64_t>(std::clamp(std::nearbyint(wanted), 1.0, limit));
  };
  const Size size{side(width / narrowest, height), side(height * widest, width)};
  return {(image.height - size.height) / 2, (image.width - size.width) / 2, size.height,
          size.width};
}

Size resized(const CropOptions& options, Size image) {
  if (options.shorter_side == 0) return options.resize == Size{} ? image : options.resize;
  const int64_t shorter = std::min(image.height, image.width);
  return {options.shorter_side * image.height / shorter,
          options.shorter_side * image.width / shorter};
}

void add_window(Box window, const Colour& fill, Operations& operations) {
  if (fill != Colour{}) {
    const int64_t margin =
        std::max(std::abs(window.top) + window.height, std::abs(window.left) + window.width);
    operations.add(Pad{margin, margin, margin, margin, PadMode::constant, {fill}});
    window = window.relative_to({-margin, -margin});
  }
  operations.add(Crop{window});
}

}  // namespace

void draw_crop(const CropOptions& options, Key key, Operations& operations) {
  const Filter filter{options.interpolation, PassOrder::cheaper};
  const Size size = options.size;
  if (options.crop == CropKind::random_resized) {
    operations.add(Crop{random_box(options, operations.size(), key)});
    operations.add(Resize{size, filter});
  } else {
    operations.add(Resize{resized(options, operations.size()), filter});
    const Box padded = Box::all_of(operations.size()).widened(options.padding);
    add_window({padded.top + place(options, padded.height - size.height, key, kTop),
                padded.left + place(options, padded.width - size.width, key, kLeft), size.height,
                size.width},
               options.fill, operations);
  }
  if (options.flip && key.below(2, kFlip) == 1) operations.add(Flip{});
}

}  // namespace batchloom::image
