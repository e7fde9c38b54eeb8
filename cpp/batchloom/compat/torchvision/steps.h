// What torchvision's transforms do to the geometry of an image, and what they draw to do it.
#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "batchloom/compat/torchvision/torch_random.h"
#include "batchloom/gather/image/operations.h"

namespace batchloom::torchvision {

using image::Fill;
using image::Filter;
using image::Flip;
using image::Pad;
using image::Resize;
using image::Size;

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

// Adds the operations of one image. Throws DataError where torchvision raises, having drawn as
// much.
void draw_operations(const std::vector<Step>& steps, TorchRandom& random, const AskTorch& ask,
                     image::Operations& operations);

}  // namespace batchloom::torchvision
