// From pixels to one image of a batch: padded, flipped, laid out and converted in one pass.
#pragma once

#include <optional>
#include <vector>

#include "batchloom/gather/image/levels.h"
#include "batchloom/gather/image/pixels.h"

namespace batchloom::image {

struct OutputShape {
  Size size;
  int64_t channels = 0;
  bool channels_last = false;
};

class PixelWriter {
 public:
  PixelWriter(OutputShape shape, Levels levels);

  // For 8-bit samples only. `table` has 256 items of 1, 2, 4 or 8 bytes for each channel.
  PixelWriter(OutputShape shape, int64_t item_bytes, std::vector<std::byte> table);

  const OutputShape& shape() const { return shape_; }
  int64_t bytes() const {
    return shape_.size.height * shape_.size.width * shape_.channels * item_bytes_;
  }

  // `window` has the output's size, and is black where it reaches outside the pixels. Throws
  // ImageError for pixels that the output cannot hold.
  void write(const Pixels& pixels, Box window, bool flipped, std::byte* out) const;

 private:
  void write_wide(const Pixels& pixels, Box window, bool flipped, std::byte* out) const;
  void convert(const uint8_t* samples, int64_t count, int64_t channel, std::byte* out) const;

  OutputShape shape_;
  int64_t item_bytes_;
  std::optional<Levels> levels_;
  std::vector<std::byte> table_;
};

}  // namespace batchloom::image
