// Pillow's `ImageEnhance`, and grey, on which two of its enhancements rest.
#include <cmath>
#include <numeric>

#include "batchloom/gather/image/effects/kernels.h"

namespace batchloom::image::kernels {
namespace {

// Pillow's blend, which truncates.
class Blend {
 public:
  // Beyond 256 any difference saturates, and up to there no product overflows an int.
  explicit Blend(float factor) : factor_(std::clamp(factor, -256.F, 256.F)) {
    require(std::isfinite(factor), "an enhancement's factor must be finite");
  }

  BATCHLOOM_INLINE int operator()(int base, int level) const {
    const float moved = static_cast<float>(base) + factor_ * static_cast<float>(level - base);
    return std::min(std::max(static_cast<int>(moved), 0), 255);
  }

 private:
  float factor_;
};

Image blend_with_level(const Pixels& pixels, int base, float factor) {
  return map_levels(pixels, [base, blend = Blend(factor)](int level)
                                BATCHLOOM_INLINE { return blend(base, level); });
}

int mean_level(const Pixels& grey) {
  int64_t sum = 0;
  vectorised([&](auto) BATCHLOOM_INLINE {
    sum = std::accumulate(grey.first, grey.first + area(grey), int64_t{0});
  });
  return static_cast<int>((2 * sum + area(grey)) / (2 * area(grey)));
}

}  // namespace

Image run(Brightness effect, const Pixels& pixels) {
  return blend_with_level(pixels, 0, effect.factor);
}

Image run(Contrast effect, const Pixels& pixels) {
  const int mean = pixels.channels == 1 ? mean_level(pixels) : mean_level(grey_of(pixels).pixels());
  return blend_with_level(pixels, mean, effect.factor);
}

Image run(Saturation effect, const Pixels& pixels) {
  const Blend blend(effect.factor);
  if (pixels.channels == 1) return copy_of(pixels);
  return map_colours(pixels, [blend](Rgb colour) BATCHLOOM_INLINE {
    const int base = luma(colour.red, colour.green, colour.blue);
    return Rgb{blend(base, colour.red), blend(base, colour.green), blend(base, colour.blue)};
  });
}

// The base is Pillow's SMOOTH filter, whose float sum is never near enough to a half to round
// otherwise than these integers. It leaves the outermost rows and columns as they are.
Image run(Sharpness effect, const Pixels& pixels) {
  const Blend blend(effect.factor);
  const int64_t height = pixels.size.height;
  Image out = copy_of(pixels);
  if (height < 3 || pixels.size.width < 3) return out;
  // All inner rows are one loop, which makes nonsense of their ends.
  vectorised([&](auto) BATCHLOOM_INLINE {
    const Blend own = blend;
    const int64_t right = pixels.channels;
    const int64_t down = pixels.row_stride;
    const uint8_t* from = pixels.first;
    uint8_t* to = out.row(0);
    const auto three = [&](int64_t i)
                           BATCHLOOM_INLINE { return from[i - right] + from[i] + from[i + right]; };
    const int64_t end = (height - 1) * down - right;
    BATCHLOOM_NO_OVERLAP
    for (int64_t i = down + right; i < end; ++i) {
      const auto sum = static_cast<std::uint16_t>(three(i - down) + three(i) + three(i + down) +
                                                  4 * from[i] + 6);
      to[i] = static_cast<uint8_t>(own(sum / 13, from[i]));
    }
  });
  for (int64_t y = 2; y < height - 1; ++y) {
    std::copy_n(pixels.at(y, -1), 2 * pixels.channels, out.row(y) - pixels.channels);
  }
  return out;
}

Image run(Grey effect, const Pixels& pixels) {
  require(effect.channels == 1 || effect.channels == 3, "a grey image has 1 or 3 channels");
  Image grey = pixels.channels == 1 ? copy_of(pixels) : grey_of(pixels);
  if (effect.channels == 1) return grey;
  Image out(pixels.size, 3);
  vectorised([&](auto) BATCHLOOM_INLINE {
    const uint8_t* from = grey.row(0);
    uint8_t* to = out.row(0);
    const int64_t count = area(pixels);
    for (int64_t i = 0; i < count; ++i) to[3 * i] = to[3 * i + 1] = to[3 * i + 2] = from[i];
  });
  return out;
}

}  // namespace batchloom::image::kernels
