// The warps that rotate, shift, scale and shear, rounded as Pillow and torchvision round them.
#pragma once

#include <optional>

#include "batchloom/gather/image/effects/effect.h"

namespace batchloom::image {

using Point = std::array<double, 2>;  // x, y

// Pillow's `rotate`, anticlockwise, about the middle if no centre is given. With `expand` the
// result grows to hold the corners. The caller sets the interpolation and the fill.
Warp rotation(Size size, double degrees, bool expand, std::optional<Point> centre);

// The matrix of torchvision's `affine`: clockwise, and the shears too are in degrees.
Matrix affine_matrix(Point centre, double degrees, Point shift, double scale, Point shear);

}  // namespace batchloom::image
