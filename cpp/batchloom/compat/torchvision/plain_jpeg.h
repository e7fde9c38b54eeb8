#pragma once

#include "batchloom/gather/image/encoded.h"

namespace batchloom::torchvision {

// Whether a file's markers, up to its end, are ones on which Pillow and the JPEG library agree.
// Pillow parses the header itself and reads the whole scan, so it notices faults that decoding a
// crop would not.
bool is_plain_jpeg(image::Bytes file);

}  // namespace batchloom::torchvision
