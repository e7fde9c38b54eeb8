// The steps of an augmentation, before their values are drawn. Each draws what the torchvision
// transform of its name draws, in the same order.
#pragma once

#include "batchloom/gather/image/draws.h"
#include "batchloom/gather/image/effects/matrices.h"

namespace batchloom::image {

struct Step;
using Steps = std::vector<Step>;

// An axis that is still too short after `pad` gets what it lacks on both sides.
struct PadToFit {
  Pad pad;
  Size at_least;
};

struct CenterCrop {
  Size size;
  Fill fill;
};

struct RandomCrop {
  Size size;
  Dialect dialect = Dialect::v2;
};

// It keeps the ratio of the sides. Either length may be 0, for none.
struct ResizeToFit {
  int64_t shorter_side = 0;
  int64_t longest_side = 0;
  Filter filter;
};

// The bounds of a random box: its share of the image's area, and the logarithm of its sides' ratio.
struct BoxBounds {
  Bounds scale{};
  Bounds log_ratio{};
};

struct RandomResizedCrop {
  Resize resize;
  BoxBounds box;
  Bounds ratio{};  // of the central crop that it falls back to
};

struct RandomErasing {
  BoxBounds box;
  std::optional<Fill> fill;  // or else noise
};

// Brightness, contrast, saturation and hue, in a random order. Each may be left out.
struct ColorJitter {
  std::array<std::optional<Bounds>, 4> factors;
};

struct RandomBlur {
  Size kernel;
  Bounds sigma{};
  Dialect dialect = Dialect::v2;
};

// Pillow's blur, as MoCo's own transform draws it.
struct RandomBoxBlur {
  Bounds sigma{};
};

// How a warp makes its pixels.
struct Resampling {
  Interpolation interpolation = Interpolation::nearest;
  Colour fill{};
};

struct RandomRotation {
  Bounds degrees{};
  bool expand = false;
  std::optional<Point> centre;
  Resampling resampling;
};

struct RandomAffine {
  Bounds degrees{};
  std::optional<Point> shift;  // the most, as shares of the width and the height
  std::optional<Bounds> scale;
  std::optional<Bounds> shear_x;
  std::optional<Bounds> shear_y;
  std::optional<Point> centre;
  Resampling resampling;
};

// One of the operations of AutoAugment, RandAugment and TrivialAugmentWide that have a magnitude.
struct Distortion {
  // Those up to `sharpness` get a random sign.
  enum class Kind {
    shear_x,
    shear_y,
    shift_x,
    shift_y,
    rotate,
    brightness,
    saturation,
    contrast,
    sharpness,
    posterize,
    solarize,
  };

  Kind kind = Kind::rotate;
  std::vector<double> magnitudes;  // by bin
  std::optional<int64_t> bin;      // or else it is drawn
  bool relative = false;  // whether a shift's magnitudes rise evenly from 0 to a share of the side
  Resampling resampling;
  Dialect dialect = Dialect::v2;
};

// Takes the steps if a fraction is below the chance.
struct RandomApply {
  double chance = 0;
  Steps steps;
};

// Takes one of the branches. With no weights, each is as likely.
struct RandomChoice {
  std::vector<Steps> branches;
  std::vector<double> weights;
  Dialect dialect = Dialect::v2;
};

// A sub-policy of v1's AutoAugment, which draws both chances and both signs before it looks at any.
struct SubPolicy {
  std::array<RandomApply, 2> parts;
};

struct Step {
  std::variant<Flip, Resize, Effect, PadToFit, CenterCrop, RandomCrop, ResizeToFit,
               RandomResizedCrop, RandomErasing, ColorJitter, RandomBlur, RandomBoxBlur,
               RandomRotation, RandomAffine, Distortion, RandomApply, RandomChoice, SubPolicy>
      kind;
};

// Appends a step's operations for one image. Throws DataError where torchvision raises, having
// drawn as much.
void draw(const Step& step, Draws& draws, Operations& operations);

}  // namespace batchloom::image
