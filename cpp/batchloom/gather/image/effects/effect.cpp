#include "batchloom/gather/image/effects/effect.h"

#include <cmath>

#include "batchloom/gather/image/effects/kernels.h"

namespace batchloom::image {
namespace {

template <class... Kinds>
bool is_one_of(const Effect& effect) {
  return (std::holds_alternative<Kinds>(effect) || ...);
}

}  // namespace

Solarize Solarize::from(double threshold) {
  return {threshold > 0 ? static_cast<int>(std::ceil(std::min(threshold, 256.0))) : 0};
}

bool pointwise(const Effect& effect) {
  return is_one_of<Brightness, Saturation, Hue, Grey, Posterize, Solarize, SolarizeAdd>(effect);
}

Size size_after(const Effect& effect, Size size) {
  const Warp* warp = std::get_if<Warp>(&effect);
  return warp ? warp->size : size;
}

int64_t channels_after(const Effect& effect, int64_t channels) {
  const Grey* grey = std::get_if<Grey>(&effect);
  return grey ? grey->channels : channels;
}

Image apply_effect(const Effect& effect, const Pixels& pixels) {
  require(pixels.sample == Sample::uint8 && (pixels.channels == 1 || pixels.channels == 3),
          "only 8-bit grey and RGB images can be augmented");
  require(kernels::area(pixels) > 0, "an empty image cannot be augmented");
  const auto run_on = [&](const Pixels& contiguous) {
    return std::visit([&](const auto& kind) { return kernels::run(kind, contiguous); }, effect);
  };
  if (pixels.packed() && pixels.row_stride == pixels.size.width * pixels.channels) {
    return run_on(pixels);
  }
  return run_on(copy_of(pixels).pixels());
}

}  // namespace batchloom::image
