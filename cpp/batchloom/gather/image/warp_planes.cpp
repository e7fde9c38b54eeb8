#include "batchloom/gather/image/warp_planes.h"

#include "batchloom/gather/image/copy_pixels.h"

namespace batchloom::image {

Image warp_planes(Warp warp, const Pixels& pixels) {
  if (pixels.sample != Sample::uint8) warp.interpolation = Interpolation::nearest;
  const auto fill = as_sample(warp.fill[0], pixels.sample);
  Image result(warp.size, pixels.channels, pixels.sample);
  for (int64_t channel = 0; channel < pixels.channels; ++channel) {
    for (int64_t byte = 0; byte < bytes_of(pixels.sample); ++byte) {
      const Pixels plane{pixels.first + channel * pixels.channel_stride + byte,
                         pixels.size,
                         1,
                         pixels.row_stride,
                         pixels.column_stride,
                         1};
      Target target = Target::of(result);
      target.first += channel * target.channel_stride + byte;
      warp.fill[0] = fill[byte];
      copy_pixels(apply_effect(warp, plane).pixels(), target);
    }
  }
  return result;
}

}  // namespace batchloom::image
