// Pillow converts to HSV and back in a mix of float and double. These forms have no double and no
// branch, and give the same for each of the 2^24 inputs of either conversion.
#include "batchloom/gather/image/effects/kernels.h"

namespace batchloom::image::kernels {
namespace {

struct Hsv {
  int hue;
  int saturation;
  int value;
};

BATCHLOOM_INLINE inline float ratio(int dividend, int divisor) {
  return static_cast<float>(dividend) / static_cast<float>(divisor);
}

// Integer division, which vectors lack. It is exact for the small quotients here.
BATCHLOOM_INLINE inline int quotient(int dividend, int divisor) {
  return static_cast<int>(ratio(dividend, divisor));
}

// The compiler would turn `?:` into branches, which it cannot always vectorise.
BATCHLOOM_INLINE inline int choose(bool first, int one, int other) {
  return other ^ ((one ^ other) & -int{first});
}

BATCHLOOM_INLINE inline Hsv to_hsv(Rgb colour) {
  const auto [red, green, blue] = colour;
  const int most = std::max(std::max(red, green), blue);
  const int least = std::min(std::min(red, green), blue);
  const int chroma = most - least;
  // The circle of hues has six sectors. The strongest channel is where two of them meet.
  const int meeting = choose(red == most, 0, choose(green == most, 2, 4));
  const int previous = choose(red == most, blue, choose(green == most, red, green));
  const int middle = red + green + blue - most - least;
  const int side = choose(previous == least, 1, -1);
  const float sectors =
      static_cast<float>(meeting + side) - ratio(side * (most - middle), chroma + (chroma == 0));
  const float turns = sectors / 6 + static_cast<float>(sectors < 0);
  // A grey pixel gets a hue too, which its lack of saturation hides.
  return {static_cast<int>(turns * 255), quotient(chroma * 255, most + (most == 0)), most};
}

BATCHLOOM_INLINE inline Rgb to_rgb(Hsv colour) {
  const int hue = colour.hue;
  const int saturation = colour.saturation;
  const int most = colour.value;
  const int sector = quotient(6 * hue, 255);  // 6 is 0 again
  const int rest = 6 * hue - 255 * sector;
  const int fall = choose(sector % 2 == 1, rest, 255 - rest);
  const int least = quotient(most * (255 - saturation) + 127, 255);
  const int middle = quotient(most * (65025 - saturation * fall) + 32512, 65025);
  const auto channel = [=](int strong, int other_strong, int rising, int falling) BATCHLOOM_INLINE {
    const int own = choose(sector == 6, 0, sector);
    return choose((own == strong) | (own == other_strong), most,
                  choose((own == rising) | (own == falling), middle, least));
  };
  return {channel(5, 0, 4, 1), channel(1, 2, 0, 3), channel(3, 4, 2, 5)};
}

}  // namespace

Image run(Hue effect, const Pixels& pixels) {
  if (pixels.channels == 1) return copy_of(pixels);
  return map_colours(pixels, [effect](Rgb colour) BATCHLOOM_INLINE {
    const Hsv old = to_hsv(colour);
    return to_rgb({(old.hue + effect.shift) & 255, old.saturation, old.value});
  });
}

}  // namespace batchloom::image::kernels
