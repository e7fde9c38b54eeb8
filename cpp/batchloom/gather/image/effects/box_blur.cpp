// A Gaussian blur as repeated box blurs of a fractional radius (Gwosdek and others, 2011).
#include <cmath>

#include "batchloom/gather/image/effects/kernels.h"
#include "batchloom/gather/image/transpose.h"

namespace batchloom::image::kernels {
namespace {

constexpr int kPasses = 3;
constexpr int kBits = 24;  // of a weight's fraction

// The levels within `radius` have the inner weight, and the next on each side the outer one.
struct Window {
  int64_t radius;
  uint32_t inner;
  uint32_t outer;
};

Window window_for(float sigma) {
  const float variance = sigma * sigma / kPasses;
  const auto length = static_cast<float>(std::sqrt(12.0 * variance + 1));
  const auto whole = static_cast<float>(std::floor((length - 1.0) / 2));
  const float radius = whole + (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                                   (6 * (variance - (whole + 1) * (whole + 1)));
  const auto reach = static_cast<uint32_t>(radius);
  const auto inner = static_cast<uint32_t>((1 << kBits) / (radius * 2 + 1));
  return {reach, inner, ((1 << kBits) - (2 * reach + 1) * inner) / 2};
}

// One pass down the columns of a matrix of bytes, with a running sum for each.
void blur_down(const uint8_t* from, Size size, Window window, uint8_t* out) {
  std::vector<uint32_t> memory(size.width);
  vectorised([&](auto) BATCHLOOM_INLINE {
    const int64_t width = size.width;
    const auto [radius, inner, outer] = window;
    const auto row = [&](int64_t y) { return from + nearest_edge(y, size.height) * width; };
    uint32_t* sums = memory.data();
    for (int64_t y = -radius - 1; y < radius; ++y) {
      const uint8_t* levels = row(y);
      for (int64_t x = 0; x < width; ++x) sums[x] += levels[x];
    }
    for (int64_t y = 0; y < size.height; ++y) {
      const uint8_t* before = row(y - radius - 1);
      const uint8_t* last = row(y + radius);
      const uint8_t* after = row(y + radius + 1);
      uint8_t* to = out + y * width;
      BATCHLOOM_NO_OVERLAP
      for (int64_t x = 0; x < width; ++x) {
        sums[x] += last[x] - before[x];
        const uint32_t sum = sums[x] * inner + (before[x] + after[x]) * outer;
        to[x] = static_cast<uint8_t>((sum + (1 << (kBits - 1))) >> kBits);
      }
    }
  });
}

void transpose_bytes(const uint8_t* from, Size size, uint8_t* to) {
  if (std::min(size.height, size.width) >= kTileSide) {
    return vectorised([&](auto)
                          BATCHLOOM_INLINE { transpose(from, size.width, size, to, size.height); });
  }
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) to[x * size.height + y] = from[y * size.width + x];
  }
}

}  // namespace

Image run(BoxBlur effect, const Pixels& pixels) {
  require(std::abs(effect.sigma) <= 1000, "a blur's sigma must be at most 1000");
  const Window window = window_for(effect.sigma);
  const auto [height, width] = pixels.size;
  const int64_t channels = pixels.channels;
  Image latest(pixels.size, channels);
  Image spare(pixels.size, channels);
  const auto blur = [&](Size size) {
    for (int pass = 0; pass < kPasses; ++pass) {
      blur_down(latest.row(0), size, window, spare.row(0));
      std::swap(latest, spare);
    }
  };
  // Transposed, each column of pixels is one row of bytes.
  transpose_bytes(pixels.first, {height, width * channels}, latest.row(0));
  blur({width, channels * height});
  transpose_bytes(latest.row(0), {width * channels, height}, spare.row(0));
  std::swap(latest, spare);
  blur({height, width * channels});
  return latest;
}

}  // namespace batchloom::image::kernels
