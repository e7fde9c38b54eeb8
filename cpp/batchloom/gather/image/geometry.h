// From an image to a crop: a box of it is resized, and a window of the result is written.
#pragma once

#include "batchloom/gather/image/pixel_writer.h"
#include "batchloom/gather/image/taps.h"

namespace batchloom::image {

// Where a box or a window reaches outside, the pixels are black.
struct Geometry {
  Box source;            // on the image; the filter sees nothing beyond it
  Size resized;          // what the source becomes
  Box window;            // on the resized source, and of the output's size
  bool flipped = false;  // the window, left to right
  Interpolation interpolation = Interpolation::bilinear;
  bool vertical_first = false;
};

// The order of Pillow 13's passes, which is the native loader's for good.
constexpr bool vertical_first(Size from, Size to) {
  return from.height > to.height && from.height - to.height > 2 * (from.width - to.width);
}

// A geometry, worked out for one image. It reads and resizes only what the window shows.
class Transform {
 public:
  Transform(const Geometry& geometry, Size image, Sample sample);

  // The part of the image that is needed. It may be empty.
  Box region() const { return region_; }

  // `pixels` are those of the region.
  void write(const Pixels& pixels, const PixelWriter& writer, std::byte* out) const;

 private:
  Geometry geometry_;
  Box visible_;  // the window, less what is outside the resized source
  Taps rows_;
  Taps columns_;
  Box wanted_;  // the region, with what is outside the image
  Box region_;
};

}  // namespace batchloom::image
