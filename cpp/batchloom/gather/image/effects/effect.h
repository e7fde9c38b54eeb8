// Operations that compute new levels from old ones, each with its values already drawn. All give
// the very pixels of Pillow, and `Blur` those of torchvision.
#pragma once

#include <array>
#include <stdexcept>
#include <variant>
#include <vector>

#include "batchloom/gather/image/taps.h"

namespace batchloom::image {

inline void require(bool rule_holds, const char* rule) {
  if (!rule_holds) throw std::invalid_argument(rule);
}

// The four enhancements move each level away from a base by a factor, so 1 changes nothing.
struct Brightness {  // from black
  float factor = 1;
};
struct Contrast {  // from the image's mean luma
  float factor = 1;
};
struct Saturation {  // from the pixel's luma
  float factor = 1;
};
struct Sharpness {  // from a smoothed image
  float factor = 1;
};

// Adds to the hue, which has 256 steps. The way through HSV is lossy, even for a shift of 0.
struct Hue {
  uint8_t shift = 0;
};

// The luma, in one channel or three.
struct Grey {
  int64_t channels = 1;
};

// Flattens each channel's histogram.
struct Equalize {};

// Stretches each channel to the full range.
struct AutoContrast {};

// Keeps the top bits, from 0 to 8 of them.
struct Posterize {
  int bits = 8;
};

// Inverts the levels from the threshold up: all of them for 0, and none for 256.
struct Solarize {
  int threshold = 0;

  // For a threshold that is any real number, as Pillow's is.
  static Solarize from(double threshold);
};

// Adds from 0 to 255 to the levels below the threshold.
struct SolarizeAdd {
  int amount = 0;
  int threshold = 128;
};

using Colour = std::array<uint8_t, 3>;  // a grey image takes the first level

// Maps the point (x, y) of a result to (m0 x + m1 y + m2, m3 x + m4 y + m5) of its source. The
// centre of the first pixel is (0.5, 0.5).
using Matrix = std::array<double, 6>;

// Pillow's affine transform, which is nearest, bilinear or bicubic. See matrices.h for rotations.
struct Warp {
  Matrix matrix{1, 0, 0, 0, 1, 0};
  Size size;  // of the result
  Interpolation interpolation = Interpolation::nearest;
  Colour fill{};
};

// Pillow's GaussianBlur, which is three box blurs along each axis.
struct BoxBlur {
  float sigma = 0;
};

// torchvision's GaussianBlur. Each axis has an odd number of weights, fewer than twice its length,
// which are not negative and sum to 1.
struct Blur {
  std::vector<float> horizontal;
  std::vector<float> vertical;
};

using Effect = std::variant<Brightness, Contrast, Saturation, Sharpness, Hue, Grey, Equalize,
                            AutoContrast, Posterize, Solarize, SolarizeAdd, Warp, BoxBlur, Blur>;

// Whether each pixel of the result depends on that pixel of the source alone, so that the effect
// may be given any part of an image. The others need all of it.
bool pointwise(const Effect& effect);

Size size_after(const Effect& effect, Size size);
int64_t channels_after(const Effect& effect, int64_t channels);

// The pixels have 8 bits and one or three channels, with any strides, and are not empty. Throws
// std::invalid_argument for values that are out of the ranges above.
Image apply_effect(const Effect& effect, const Pixels& pixels);

}  // namespace batchloom::image
