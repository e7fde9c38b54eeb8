// The kernel of each effect. Its pixels are contiguous: one stretch of memory, channels last.
//
// Pixels depend on the type and the order of each operation in the kernels, so none may change.
#pragma once

#include "batchloom/core/simd.h"
#include "batchloom/gather/image/effects/effect.h"

namespace batchloom::image::kernels {

// enhance.cpp
Image run(Brightness effect, const Pixels& pixels);
Image run(Contrast effect, const Pixels& pixels);
Image run(Saturation effect, const Pixels& pixels);
Image run(Sharpness effect, const Pixels& pixels);
Image run(Grey effect, const Pixels& pixels);

// tones.cpp
Image run(Equalize effect, const Pixels& pixels);
Image run(AutoContrast effect, const Pixels& pixels);
Image run(Posterize effect, const Pixels& pixels);
Image run(Solarize effect, const Pixels& pixels);
Image run(SolarizeAdd effect, const Pixels& pixels);

// Each has a file of its name.
Image run(Hue effect, const Pixels& pixels);
Image run(const Warp& effect, const Pixels& pixels);
Image run(BoxBlur effect, const Pixels& pixels);
Image run(const Blur& effect, const Pixels& pixels);

inline int64_t area(const Pixels& pixels) { return pixels.size.height * pixels.size.width; }

// A copy with a margin of so many rows and columns on each side. `source_of(place, length)` says
// which row or column a place outside the image shows. A spare row at the end lets words be read.
template <class SourceOf>
Image with_margin(const Pixels& pixels, Size margin, const SourceOf& source_of) {
  const auto [height, width] = pixels.size;
  const int64_t channels = pixels.channels;
  Image out({height + 2 * margin.height + 1, width + 2 * margin.width}, channels);
  for (int64_t y = -margin.height; y < height + margin.height; ++y) {
    const uint8_t* from = pixels.at(source_of(y, height));
    uint8_t* to = out.row(y + margin.height) + margin.width * channels;
    std::copy_n(from, width * channels, to);
    for (int64_t i = 0; i < margin.width; ++i) {
      for (const int64_t x : {-1 - i, width + i}) {
        const uint8_t* shown = from + source_of(x, width) * channels;
        for (int64_t c = 0; c < channels; ++c) to[x * channels + c] = shown[c];
      }
    }
  }
  return out;
}

inline int64_t nearest_edge(int64_t place, int64_t length) {
  return std::clamp<int64_t>(place, 0, length - 1);
}

// Replaces each level by `function` of it. The function is copied, so that the compiler knows that
// the loop cannot change what it holds.
template <class Function>
Image map_levels(const Pixels& pixels, const Function& function) {
  Image out(pixels.size, pixels.channels);
  vectorised([&](auto) BATCHLOOM_INLINE {
    const Function own = function;
    const uint8_t* from = pixels.first;
    uint8_t* to = out.row(0);
    const int64_t count = out.bytes();
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<uint8_t>(own(from[i]));
  });
  return out;
}

struct Rgb {
  int red;
  int green;
  int blue;
};

// Replaces each pixel of a colour image by `function` of it.
template <class Function>
Image map_colours(const Pixels& pixels, const Function& function) {
  Image out(pixels.size, 3);
  vectorised([&](auto) BATCHLOOM_INLINE {
    const Function own = function;
    const uint8_t* from = pixels.first;
    uint8_t* to = out.row(0);
    const int64_t count = area(pixels);
    for (int64_t i = 0; i < count; ++i) {
      const Rgb colour = own(Rgb{from[3 * i], from[3 * i + 1], from[3 * i + 2]});
      to[3 * i] = static_cast<uint8_t>(colour.red);
      to[3 * i + 1] = static_cast<uint8_t>(colour.green);
      to[3 * i + 2] = static_cast<uint8_t>(colour.blue);
    }
  });
  return out;
}

}  // namespace batchloom::image::kernels
