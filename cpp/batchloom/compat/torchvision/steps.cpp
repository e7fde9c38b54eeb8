#include "batchloom/compat/torchvision/steps.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>

#include "batchloom/core/data_error.h"

namespace batchloom::torchvision {
namespace {

using image::Box;
using image::Crop;

std::string to_string(Size size) {
  return std::string("(") + std::to_string(size.height) + ", " + std::to_string(size.width) + ")";
}

// Python rounds a half to the even neighbour.
int64_t rounded_half(int64_t value) { return value / 2 + (value % 4 == 3); }

constexpr int kTries = 10;

// Far more, as a share, than a few roundings to float32 can change a side of a crop.
constexpr double kDoubt = 4e-6;

// Whether a side might round the other way, had torch calculated it.
bool near_half(double side) { return std::abs(side - std::floor(side) - 0.5) <= side * kDoubt; }

// `std::nearbyint` rounds as Python does.
int64_t rounded(double value) { return static_cast<int64_t>(std::nearbyint(value)); }

struct Drawer {
  Size size;  // before the step
  TorchRandom& random;
  const AskTorch& ask;
  image::Operations& operations;

  void operator()(const PadToFit& step) {
    Pad all = step.pad;
    const Size lacking = lack(
        {size.height + all.top + all.bottom, size.width + all.left + all.right}, step.at_least);
    all.left += lacking.width;
    all.top += lacking.height;
    all.right += lacking.width;
    all.bottom += lacking.height;
    operations.add(all);
  }

  void operator()(const CenterCrop& step) {
    const auto [rows, columns] = lack(size, step.size);
    operations.add(Pad{columns / 2, rows / 2, (columns + 1) / 2, (rows + 1) / 2,
                       image::PadMode::constant, step.fill});
    const auto [height, width] = step.size;
    operations.add(Crop{{rounded_half(size.height + rows - height),
                         rounded_half(size.width + columns - width), height, width}});
  }

  void operator()(const RandomCrop& step) {
    if (lack(size, step.size) != Size{}) {
      throw DataError(DataError::Kind::value, "Required crop size " + to_string(step.size) +
                                                  " is larger than input image size " +
                                                  to_string(size));
    }
    if (size == step.size) return;
    const auto offset = [&](int64_t room) {
      return room > 0 || step.draws_for_both_axes ? random.below(room + 1) : 0;
    };
    const int64_t top = offset(size.height - step.size.height);
    operations.add(
        Crop{{top, offset(size.width - step.size.width), step.size.height, step.size.width}});
  }

  void operator()(const RandomFlip& step) {
    if (random.fraction() < step.chance) operations.add(step.flip);
  }

  void operator()(const Resize& step) {
    if (step.size.height == 0 || step.size.width == 0) {
      throw DataError(DataError::Kind::value, "height and width must be > 0");
    }
    operations.add(step);
  }

  void operator()(const ResizeToFit& step) {
    auto [shorter, longer] =
        Size{std::min(size.height, size.width), std::max(size.height, size.width)};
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

  void operator()(const RandomResizedCrop& step) {
    operations.add(Crop{draw_crop(step)});
    (*this)(step.resize);
  }

  Box draw_crop(const RandomResizedCrop& step) {
    for (int tried = 0; tried < kTries; ++tried) {
      const Size box = draw_box(step);
      if (box.height == 0 || box.width == 0 || lack(size, box) != Size{}) continue;
      const int64_t top = random.below(size.height - box.height + 1);
      return {top, random.below(size.width - box.width + 1), box.height, box.width};
    }
    const auto height = static_cast<double>(size.height);
    const auto width = static_cast<double>(size.width);
    Size box = size;
    if (width / height < step.ratio[0]) box.height = rounded(width / step.ratio[0]);
    if (width / height > step.ratio[1]) box.width = rounded(height * step.ratio[1]);
    return {(size.height - box.height) / 2, (size.width - box.width) / 2, box.height, box.width};
  }

  Size draw_box(const RandomResizedCrop& step) {
    const TorchRandom before = random;
    bool doubt = false;
    const auto uniform = [&](std::array<double, 2> range) {
      const double value = range[0] + random.fraction() * (range[1] - range[0]);
      // Some releases of torch turn a draw that rounds to the upper bound into the lower one.
      doubt |= range[0] < range[1] && range[1] - value <= std::max(-range[0], range[1]) * kDoubt;
      return value;
    };
    const auto sides = [area = static_cast<double>(size.height * size.width)](double share,
                                                                              double ratio) {
      return std::pair(std::sqrt(area * share / ratio), std::sqrt(area * share * ratio));
    };
    const double share = uniform(step.scale);
    auto [height, width] = sides(share, std::exp(uniform(step.log_ratio)));
    if (doubt || near_half(height) || near_half(width)) {
      std::tie(height, width) = std::apply(sides, ask(step, before));
    }
    return {rounded(height), rounded(width)};
  }

  static Size lack(Size has, Size needs) {
    return {std::max<int64_t>(needs.height - has.height, 0),
            std::max<int64_t>(needs.width - has.width, 0)};
  }
};

}  // namespace

void draw_operations(const std::vector<Step>& steps, TorchRandom& random, const AskTorch& ask,
                     image::Operations& operations) {
  for (const Step& step : steps)
    std::visit(Drawer{operations.size(), random, ask, operations}, step);
}

}  // namespace batchloom::torchvision
