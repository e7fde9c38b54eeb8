// Pillow's `ImageOps`, which map each channel's levels through a curve.
#include "batchloom/gather/image/effects/kernels.h"

namespace batchloom::image::kernels {
namespace {

constexpr int kLevels = 256;

// Loops take three bytes at a time, which are a pixel's channels or three grey pixels.
constexpr int kLanes = 3;
using Curve = std::array<uint8_t, kLevels>;
using Histogram = std::array<int64_t, kLevels>;

template <class Visit>
BATCHLOOM_INLINE inline void for_each_byte(int64_t count, const Visit& visit) {
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes <= count; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) visit(i + lane, lane);
  }
  for (int lane = 0; i + lane < count; ++lane) visit(i + lane, lane);
}

// Maps each channel through `curve_of(channel)`.
template <class CurveOf>
Image map_channels(const Pixels& pixels, const CurveOf& curve_of) {
  std::array<Curve, kLanes> curves;
  for (int lane = 0; lane < kLanes; ++lane) {
    curves[lane] = lane < pixels.channels ? curve_of(lane) : curves[0];
  }
  Image out(pixels.size, pixels.channels);
  const uint8_t* from = pixels.first;
  uint8_t* to = out.row(0);
  for_each_byte(out.bytes(),
                [from, to, &curves](int64_t i, int lane) { to[i] = curves[lane][from[i]]; });
  return out;
}

Curve identity() {
  Curve curve;
  for (int level = 0; level < kLevels; ++level) curve[level] = static_cast<uint8_t>(level);
  return curve;
}

Curve equalizing(const Histogram& counts, int64_t total) {
  int highest = kLevels - 1;
  while (counts[highest] == 0) --highest;
  const int64_t step = (total - counts[highest]) / 255;
  if (step == 0) return identity();
  Curve curve;
  int64_t below = step / 2;
  for (int level = 0; level < kLevels; below += counts[level++]) {
    curve[level] = static_cast<uint8_t>(std::min<int64_t>(below / step, 255));
  }
  return curve;
}

Curve stretching(int lowest, int highest) {
  if (highest <= lowest) return identity();
  const double scale = 255.0 / (highest - lowest);
  const double offset = -lowest * scale;
  Curve curve;
  for (int level = 0; level < kLevels; ++level) {
    curve[level] =
        static_cast<uint8_t>(std::clamp(static_cast<int>(level * scale + offset), 0, 255));
  }
  return curve;
}

}  // namespace

Image run(Equalize, const Pixels& pixels) {
  std::array<Histogram, kLanes> counts{};
  for_each_byte(area(pixels) * pixels.channels,
                [&counts, from = pixels.first](int64_t i, int lane) { ++counts[lane][from[i]]; });
  if (pixels.channels == 1) {
    for (int level = 0; level < kLevels; ++level) {
      counts[0][level] += counts[1][level] + counts[2][level];
    }
  }
  return map_channels(pixels,
                      [&](int channel) { return equalizing(counts[channel], area(pixels)); });
}

Image run(AutoContrast, const Pixels& pixels) {
  constexpr int64_t kBlock = kLanes * 64;  // whole pixels, and whole vectors
  std::array<uint8_t, kBlock> lows;
  std::array<uint8_t, kBlock> highs{};
  lows.fill(255);
  vectorised([&](auto) BATCHLOOM_INLINE {
    const int64_t count = area(pixels) * pixels.channels;
    uint8_t* low = lows.data();
    uint8_t* high = highs.data();
    for (int64_t first = 0; first < count; first += kBlock) {
      const uint8_t* from = pixels.first + first;
      const int64_t length = std::min(kBlock, count - first);
      BATCHLOOM_NO_OVERLAP
      for (int64_t i = 0; i < length; ++i) {
        const uint8_t level = from[i];
        low[i] = level < low[i] ? level : low[i];
        high[i] = level > high[i] ? level : high[i];
      }
    }
  });
  return map_channels(pixels, [&](int channel) {
    uint8_t lowest = 255;
    uint8_t highest = 0;
    for (int64_t i = channel; i < kBlock; i += pixels.channels) {
      lowest = std::min(lowest, lows[i]);
      highest = std::max(highest, highs[i]);
    }
    return stretching(lowest, highest);
  });
}

Image run(Posterize effect, const Pixels& pixels) {
  require(effect.bits >= 0 && effect.bits <= 8, "posterizing keeps from 0 to 8 bits");
  const auto mask = static_cast<uint8_t>(0xFF00 >> effect.bits);
  return map_levels(pixels, [mask](uint8_t level) BATCHLOOM_INLINE { return level & mask; });
}

Image run(Solarize effect, const Pixels& pixels) {
  if (effect.threshold >= kLevels) return copy_of(pixels);
  const auto threshold = static_cast<uint8_t>(std::max(effect.threshold, 0));
  return map_levels(pixels, [threshold](uint8_t level) BATCHLOOM_INLINE {
    return level < threshold ? level : static_cast<uint8_t>(~level);
  });
}

Image run(SolarizeAdd effect, const Pixels& pixels) {
  require(effect.amount >= 0 && effect.amount < kLevels, "solarizing adds from 0 to 255");
  return map_levels(pixels, [effect](int level) BATCHLOOM_INLINE {
    return level < effect.threshold ? std::min(level + effect.amount, 255) : level;
  });
}

}  // namespace batchloom::image::kernels
