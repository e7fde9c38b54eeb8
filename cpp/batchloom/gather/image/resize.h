// The two passes of a resize. Each rounds to the sample's type, so their order shows in the pixels.
#pragma once

#include "batchloom/gather/image/taps.h"

namespace batchloom::image {

// The pixels are packed, and along the resized axis they are just the taps' source.
Image resize_vertically(const Pixels& pixels, const Taps& taps);
Image resize_horizontally(const Pixels& pixels, const Taps& taps);

}  // namespace batchloom::image
