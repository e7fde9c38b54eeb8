#include "batchloom/gather/image/steps.h"

#include <cmath>
#include <numbers>
#include <string>

#include "batchloom/core/data_error.h"

namespace batchloom::image {
namespace {

constexpr int kTries = 10;  // to find a random box that fits

[[noreturn]] void fail(const std::string& message) {
  throw DataError(DataError::Kind::value, message);
}

std::string to_string(Size size) {
  return std::string("(") + std::to_string(size.height) + ", " + std::to_string(size.width) + ")";
}

// Python rounds a half to the even neighbour.
int64_t rounded(double value) { return static_cast<int64_t>(std::nearbyint(value)); }
int64_t rounded_half(int64_t value) { return value / 2 + (value % 4 == 3); }

// Whether a side might round the other way after a few more roundings to float32.
bool near_half(double side) { return std::abs(side - std::floor(side) - 0.5) <= side * 1e-6; }

Size lack(Size has, Size needs) {
  return {std::max<int64_t>(needs.height - has.height, 0),
          std::max<int64_t>(needs.width - has.width, 0)};
}

// Has a call operator for each kind of step.
struct Drawer {
  Draws& draws;
  Operations& operations;
  std::optional<bool> negated{};  // a distortion's sign, if it has been drawn ahead
  Size size = operations.size();  // before the step
  double height = static_cast<double>(size.height);
  double width = static_cast<double>(size.width);

  void operator()(const Flip& step) const { operations.add(step); }
  void operator()(const Effect& step) const { operations.add(step); }

  void operator()(const Resize& step) const {
    if (step.size.height == 0 || step.size.width == 0) fail("height and width must be > 0");
    operations.add(step);
  }

  void operator()(const PadToFit& step) const {
    Pad all = step.pad;
    const Size lacking = lack(
        {size.height + all.top + all.bottom, size.width + all.left + all.right}, step.at_least);
    all.left += lacking.width;
    all.top += lacking.height;
    all.right += lacking.width;
    all.bottom += lacking.height;
    operations.add(all);
  }

  void operator()(const CenterCrop& step) const {
    const auto [rows, columns] = lack(size, step.size);
    operations.add(Pad{columns / 2, rows / 2, (columns + 1) / 2, (rows + 1) / 2, PadMode::constant,
                       step.fill});
    operations.add(Crop{{rounded_half(size.height + rows - step.size.height),
                         rounded_half(size.width + columns - step.size.width), step.size.height,
                         step.size.width}});
  }

  void operator()(const RandomCrop& step) const {
    if (lack(size, step.size) != Size{}) {
      fail("Required crop size " + to_string(step.size) + " is larger than input image size " +
           to_string(size));
    }
    if (size == step.size) return;
    const auto offset = [&](int64_t room) {
      return room > 0 || step.dialect == Dialect::v1 ? draws.below(room + 1) : 0;
    };
    operations.add(Crop{{offset(size.height - step.size.height),
                         offset(size.width - step.size.width), step.size.height, step.size.width}});
  }

  void operator()(const ResizeToFit& step) const {
    int64_t shorter = std::min(size.height, size.width);
    int64_t longer = std::max(size.height, size.width);
    if (step.shorter_side > 0) {
      longer = step.shorter_side * longer / shorter;
      shorter = step.shorter_side;
    }
    if (step.longest_side > 0 && (longer > step.longest_side || step.shorter_side == 0)) {
      shorter = step.longest_side * shorter / longer;
      longer = step.longest_side;
    }
    const bool upright = size.width <= size.height;
    (*this)(Resize{upright ? Size{longer, shorter} : Size{shorter, longer}, step.filter});
  }

  void operator()(const RandomResizedCrop& step) const {
    operations.add(Crop{crop_of(step)});
    (*this)(step.resize);
  }

  void operator()(const RandomErasing& step) const {
    for (int tried = 0; tried < kTries; ++tried) {
      const auto [columns, rows] = sides_within(step.box);  // its ratio is of height to width
      if (rows >= size.height || columns >= size.width) continue;
      Erase erase = step.fill ? Erase{{}, *step.fill} : draws.noise({rows, columns});
      erase.box = placed({rows, columns});
      return operations.add(erase);
    }
  }

  void operator()(const ColorJitter& step) const {
    std::array order{0, 1, 2, 3};
    for (int i = 0; i < 3; ++i) std::swap(order[i], order[i + draws.below(4 - i)]);
    std::array<double, 4> factors{};
    for (int i = 0; i < 4; ++i) factors[i] = uniform_or(step.factors[i], 0);
    for (const int which : order) {
      if (!step.factors[which]) continue;
      const auto factor = static_cast<float>(factors[which]);
      if (which == 0) operations.add(Brightness{factor});
      if (which == 1) operations.add(Contrast{factor});
      if (which == 2) operations.add(Saturation{factor});
      if (which == 3) operations.add(Hue{static_cast<uint8_t>(static_cast<int>(factor * 255.0))});
    }
  }

  void operator()(const RandomBlur& step) const {
    const double sigma = draws.uniform(step.sigma);
    if (step.kernel.height / 2 >= size.height || step.kernel.width / 2 >= size.width) {
      fail("a blur's kernel of size " + to_string(step.kernel) +
           " must be less than twice the image's size, " + to_string(size));
    }
    Blur blur{draws.blur_weights(step.kernel.width, sigma, step.dialect), {}};
    blur.vertical = step.kernel.height == step.kernel.width
                        ? blur.horizontal
                        : draws.blur_weights(step.kernel.height, sigma, step.dialect);
    operations.add(std::move(blur));
  }

  void operator()(const RandomBoxBlur& step) const {
    operations.add(BoxBlur{static_cast<float>(draws.uniform(step.sigma))});
  }

  void operator()(const RandomRotation& step) const {
    warp(rotation(size, draws.uniform(step.degrees), step.expand, step.centre), step.resampling);
  }

  void operator()(const RandomAffine& step) const {
    const double degrees = draws.uniform(step.degrees);
    const auto within = [&](double most) { return std::nearbyint(draws.uniform({-most, most})); };
    Point shift{};
    if (step.shift) shift = {within((*step.shift)[0] * width), within((*step.shift)[1] * height)};
    const double scale = uniform_or(step.scale, 1);
    const Point shear{uniform_or(step.shear_x, 0), uniform_or(step.shear_y, 0)};
    const Point centre = step.centre.value_or(Point{width / 2, height / 2});
    warp({affine_matrix(centre, degrees, shift, scale, shear), size}, step.resampling);
  }

  void operator()(const Distortion& step) const {
    using enum Distortion::Kind;
    const double magnitude = magnitude_of(step);
    const auto factor = static_cast<float>(1 + magnitude);
    const auto affine = [&](Point shift, Point shear) {
      warp({affine_matrix({0, 0}, 0, shift, 1, shear), size}, step.resampling);
    };
    const auto slant = [&] { return std::atan(magnitude) * (180 / std::numbers::pi); };
    switch (step.kind) {
      case shear_x:
        return affine({}, {slant(), 0});
      case shear_y:
        return affine({}, {0, slant()});
      case shift_x:
        return affine({std::trunc(magnitude), 0}, {});
      case shift_y:
        return affine({0, std::trunc(magnitude)}, {});
      case rotate:
        return warp(rotation(size, magnitude, false, {}), step.resampling);
      case brightness:
        return operations.add(Brightness{factor});
      case saturation:
        return operations.add(Saturation{factor});
      case contrast:
        return operations.add(Contrast{factor});
      case sharpness:
        return operations.add(Sharpness{factor});
      case posterize:
        return operations.add(Posterize{static_cast<int>(magnitude)});
      case solarize:
        return operations.add(Solarize::from(magnitude));
    }
  }

  void operator()(const RandomApply& step) const {
    if (draws.fraction() < step.chance) take(step.steps);
  }

  void operator()(const RandomChoice& step) const {
    take(step.branches[step.weights.empty() ? draws.below(std::ssize(step.branches))
                                            : draws.choose(step.weights, step.dialect)]);
  }

  void operator()(const SubPolicy& step) const {
    const std::array fractions{draws.fraction(), draws.fraction()};
    const std::array signs{draws.below(2), draws.below(2)};
    for (int i = 0; i < 2; ++i) {
      if (fractions[i] < step.parts[i].chance) take(step.parts[i].steps, signs[i] == 0);
    }
  }

  void take(const Steps& steps, std::optional<bool> drawn_sign = {}) const {
    for (const Step& step : steps) std::visit(Drawer{draws, operations, drawn_sign}, step.kind);
  }

  double uniform_or(const std::optional<Bounds>& bounds, double otherwise) const {
    return bounds ? draws.uniform(*bounds) : otherwise;
  }

  void warp(Warp effect, Resampling resampling) const {
    effect.interpolation = resampling.interpolation;
    effect.fill = resampling.fill;
    operations.add(effect);
  }

  double magnitude_of(const Distortion& step) const {
    const int64_t bins = std::ssize(step.magnitudes);
    const int64_t bin = step.bin ? *step.bin : draws.below(bins);
    double magnitude = step.magnitudes[bin];
    if (step.relative) {
      const double side = step.kind == Distortion::Kind::shift_x ? width : height;
      magnitude = static_cast<double>(draws.whole_share(step.magnitudes.back() * side, bins, bin));
    }
    if (step.kind > Distortion::Kind::sharpness) return magnitude;
    if (negated) return *negated ? -magnitude : magnitude;
    const bool negative =
        step.dialect == Dialect::v1 ? draws.below(2) == 1 : draws.fraction() <= 0.5;
    return negative ? -magnitude : magnitude;
  }

  // The height and the width of one try at a random box.
  Size sides_within(const BoxBounds& bounds) const {
    const double area = height * width * draws.uniform(bounds.scale);
    const double log_ratio = draws.uniform(bounds.log_ratio);
    double ratio = draws.exp(log_ratio, false);
    if (near_half(std::sqrt(area / ratio)) || near_half(std::sqrt(area * ratio))) {
      ratio = draws.exp(log_ratio, true);
    }
    return {rounded(std::sqrt(area / ratio)), rounded(std::sqrt(area * ratio))};
  }

  Box placed(Size box) const {
    return {draws.below(size.height - box.height + 1), draws.below(size.width - box.width + 1),
            box.height, box.width};
  }

  Box crop_of(const RandomResizedCrop& step) const {
    for (int tried = 0; tried < kTries; ++tried) {
      const Size box = sides_within(step.box);
      if (box.height > 0 && box.width > 0 && lack(size, box) == Size{}) return placed(box);
    }
    Size box = size;
    if (width / height < step.ratio[0]) box.height = rounded(width / step.ratio[0]);
    if (width / height > step.ratio[1]) box.width = rounded(height * step.ratio[1]);
    return {(size.height - box.height) / 2, (size.width - box.width) / 2, box.height, box.width};
  }
};

}  // namespace

void draw(const Step& step, Draws& draws, Operations& operations) {
  std::visit(Drawer{draws, operations}, step.kind);
}

}  // namespace batchloom::image
