// From pixels to a normalised, channels-first crop, in one pass.
#pragma once

#include <vector>

#include "batchloom/core/random.h"

namespace batchloom {

struct CropOptions {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  bool random = false;
  bool flip = false;  // half of the crops, left to right
  // One for each channel. The output is (value / 255 - mean) / deviation as float32, or the value
  // itself as uint8 if these are empty.
  std::vector<float> means;
  std::vector<float> deviations;
  uint64_t stream = 0;  // of random draws

  int64_t bytes() const { return channels * height * width * (means.empty() ? 1 : 4); }
};

// Where a crop lies on its image. What reaches outside is black.
struct Crop {
  // Centre crops round, and small images are padded, as torchvision does it.
  Crop(const CropOptions& options, int64_t image_height, int64_t image_width, Key key);

  int64_t top;
  int64_t left;
  Range rows;  // of the image that it covers
  Range columns;
  bool flipped;
};

// The pixels that a crop covers, from its first row and column on.
struct Pixels {
  const std::uint8_t* first;
  int64_t row_stride;
  int64_t column_stride;
  int64_t channel_stride;
};

void write_crop(const CropOptions& options, const Crop& crop, const Pixels& pixels, std::byte* out);

}  // namespace batchloom
