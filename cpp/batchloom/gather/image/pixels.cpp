#include "batchloom/gather/image/pixels.h"

#include "batchloom/core/simd.h"
#include "batchloom/gather/image/copy_pixels.h"

namespace batchloom::image {
namespace {

BATCHLOOM_INLINE inline void write_luma(const uint8_t* __restrict row, int64_t width,
                                        int64_t column_stride, int64_t channel_stride,
                                        uint8_t* __restrict out) {
  for (int64_t x = 0; x < width; ++x) {
    const uint8_t* red = row + x * column_stride;
    out[x] = static_cast<uint8_t>(luma(red[0], red[channel_stride], red[2 * channel_stride]));
  }
}

}  // namespace

Image::Image(Size size, int64_t channels, Sample sample)
    : bytes_(size.height * size.width * channels * bytes_of(sample)), memory_(new uint8_t[bytes_]) {
  const int64_t pixel = channels * bytes_of(sample);
  pixels_ = {memory_.get(), size, channels, size.width * pixel, pixel, bytes_of(sample), sample};
}

Image copy_of(const Pixels& pixels) {
  Image copy(pixels.size, pixels.channels, pixels.sample);
  if (!Box::all_of(pixels.size).empty()) copy_pixels(pixels, Target::of(copy));
  return copy;
}

Image grey_of(const Pixels& colour) {
  Image grey(colour.size, 1);
  vectorised([&](auto) BATCHLOOM_INLINE {
    const auto [height, width] = colour.size;
    for (int64_t y = 0; y < height; ++y) {
      if (colour.column_stride == 3 && colour.channel_stride == 1) {
        write_luma(colour.at(y), width, 3, 1, grey.row(y));  // constants let it vectorise
      } else {
        write_luma(colour.at(y), width, colour.column_stride, colour.channel_stride, grey.row(y));
      }
    }
  });
  return grey;
}

}  // namespace batchloom::image
