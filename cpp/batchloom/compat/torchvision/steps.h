// What torchvision's transforms do to the geometry of an image, and what they draw to do it.
#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "batchloom/compat/torchvision/torch_random.h"
#include "batchloom/gather/image/taps.h"

namespace batchloom::torchvision {

using image::Size;

enum class PadMode { constant, edge, reflect, symmetric };

// A mirrored padding is no wider than what it mirrors.
struct Pad {
  int64_t left = 0;
  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
  PadMode mode = PadMode::constant;
  int64_t fill = 0;  // its number in the palette, if constant
};

struct Crop {
  int64_t top = 0;
  int64_t left = 0;
  Size size;
};

struct Flip {
  bool vertical = false;
};

// Which pass of a resize Pillow does first. Each rounds, so it shows in the pixels.
enum class PassOrder {
  horizontal,             // up to 12.1
  vertical_if_very_tall,  // in 12.2 and 12.3
  cheaper,                // from 13
};

struct Filter {
  image::Interpolation interpolation = image::Interpolation::bilinear;
  PassOrder order = PassOrder::cheaper;

  bool vertical_first(Size from, Size to) const;
};

struct Resize {
  Size size;
  Filter filter;
};

// What happens to one image, once its size is known and the draws are made.
using Move = std::variant<Pad, Crop, Flip, Resize>;

// An axis that is still too short after `pad` gets what it lacks on both sides.
struct PadToFit {
  Pad pad;
  Size at_least;
};

struct CenterCrop {
  Size size;
  int64_t fill = 0;
};

struct RandomCrop {
  Size size;
  bool draws_for_both_axes = false;  // as v1 does if either has room
};

struct RandomFlip {
  Flip flip;
  float chance = 0;
};

// It keeps the ratio of the sides. Either length may be 0, for none.
struct ResizeToFit {
  int64_t shorter_side = 0;
  int64_t longest_side = 0;
  Filter filter;
};

struct RandomResizedCrop {
  Resize resize;
  std::array<double, 2> scale{};
  std::array<double, 2> ratio{};
  std::array<double, 2> log_ratio{};  // as torch has rounded it
};

using Step = std::variant<PadToFit, CenterCrop, RandomCrop, RandomFlip, Resize, ResizeToFit,
                          RandomResizedCrop>;

// The share of the area and the ratio that torch draws next for such a crop. How it rounds them
// depends on its build and the CPU, so it is asked in the few cases where that decides a pixel.
using AskTorch = std::function<std::array<double, 2>(const RandomResizedCrop&, const TorchRandom&)>;

// Replaces `moves` by those of one image, and returns its size after them. Throws DataError where
// torchvision raises, having drawn as much.
Size draw_moves(const std::vector<Step>& steps, Size size, TorchRandom& random, const AskTorch& ask,
                std::vector<Move>& moves);

}  // namespace batchloom::torchvision
