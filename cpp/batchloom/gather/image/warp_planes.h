#pragma once

#include "batchloom/gather/image/effects/effect.h"

namespace batchloom::image {

// Warps pixels of any kind, such as a mask's, one byte of each at a time. Samples that are not
// 8-bit levels take the nearest, and all channels get the first level of the fill.
Image warp_planes(Warp warp, const Pixels& pixels);

}  // namespace batchloom::image
