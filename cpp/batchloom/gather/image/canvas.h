#pragma once

#include "batchloom/gather/image/arrangement.h"
#include "batchloom/gather/image/palette.h"

namespace batchloom::image {

// The memory of one finished image, and the form that its pixels take there.
class Canvas {
 public:
  Canvas(std::byte* memory, Size size, const Palette& palette, bool channels_last)
      : memory_(memory), size_(size), palette_(palette), channels_last_(channels_last) {}

  // Arranges, lays out and converts the pixels in one pass. Throws ImageError for pixels that the
  // canvas cannot hold.
  void write(const Pixels& pixels, const Arrangement& arrangement) const;

  void erase(const Erase& erase) const;

 private:
  void write_bands(const Pixels& pixels, const Arrangement& arrangement) const;
  Target target_at(uint8_t* first, int64_t rows) const;
  std::byte* at(int64_t channel, int64_t row, int64_t column) const;

  std::byte* memory_;
  Size size_;
  const Palette& palette_;
  bool channels_last_;
};

}  // namespace batchloom::image
