// What torchvision's transforms do to the geometry of an image, and what they draw to do it.
#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "batchloom/compat/torchvision/torch_random.h"

namespace batchloom::torchvision {

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size&) const = default;
};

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

// What happens to one image, once its size is known and the draws are made.
using Move = std::variant<Pad, Crop, Flip>;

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

using Step = std::variant<PadToFit, CenterCrop, RandomCrop, RandomFlip>;

// Replaces `moves` by those of one image, and returns its size after them. Throws DataError where
// torchvision raises, having drawn as much.
Size draw_moves(const std::vector<Step>& steps, Size size, TorchRandom& random,
                std::vector<Move>& moves);

}  // namespace batchloom::torchvision
