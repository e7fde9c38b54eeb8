// Copying a rectangle of pixels from any layout into channels first or last.
#pragma once

#include <array>

#include "batchloom/gather/image/pixels.h"

namespace batchloom::image {

// Where pixels are written. Strides are in bytes.
struct Target {
  uint8_t* first = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t channel_stride = 0;

  static Target of(Image& image) {
    const Pixels& own = image.pixels();
    return {image.row(0), own.row_stride, own.column_stride, own.channel_stride};
  }

  // The target that begins at the top left corner of `box`.
  Target from(Box box) const {
    return {first + box.top * row_stride + box.left * column_stride, row_stride, column_stride,
            channel_stride};
  }
};

// The bytes of a sample whose value is `level`.
std::array<uint8_t, 4> as_sample(uint8_t level, Sample sample);

void copy_pixels(const Pixels& pixels, const Target& target);

}  // namespace batchloom::image
