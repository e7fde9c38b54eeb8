// The crop that the options of `Images` ask for. A seed's crops depend on each draw here.
#pragma once

#include <array>

#include "batchloom/core/random.h"
#include "batchloom/gather/image/operations.h"

namespace batchloom::image {

enum class CropKind { center, random, random_resized };

// An image is resized, padded, cropped and flipped, in that order.
struct CropOptions {
  Size size;
  CropKind crop = CropKind::center;
  bool flip = false;         // half of the crops, left to right
  int64_t shorter_side = 0;  // to resize to, unless 0
  Size resize;               // to resize to, unless 0 by 0
  int64_t padding = 0;
  Colour fill{};                  // of all that lies outside the image
  std::array<double, 2> scale{};  // for `random_resized`: the range of the share of the area
  std::array<double, 2> ratio{};  // and that of width over height
  Interpolation interpolation = Interpolation::bilinear;
};

// Sizes and centres round, and small images are padded, as in torchvision.
void draw_crop(const CropOptions& options, Key key, Operations& operations);

}  // namespace batchloom::image
