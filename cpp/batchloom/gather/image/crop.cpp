#include "batchloom/gather/image/crop.h"

#include <algorithm>
#include <cstring>

#include "batchloom/core/simd.h"

namespace batchloom {
namespace {

using std::uint8_t;

enum Draw { kTop, kLeft, kFlip };

constexpr int64_t kRowsAhead = 8;

int64_t place(const CropOptions& options, int64_t spare, Key key, Draw draw) {
  if (options.random) {
    return std::min<int64_t>(spare, 0) + static_cast<int64_t>(key.below(std::abs(spare) + 1, draw));
  }
  const int64_t half = spare / 2;
  return spare > 0 && spare % 2 == 1 ? half + half % 2 : half;  // a tie goes to the even side
}

// Spreads one row of pixels over `planes`, which are `pitch` apart.
BATCHLOOM_INLINE inline void split_channels(const uint8_t* __restrict row, const Pixels& pixels,
                                            int64_t count, int64_t channels,
                                            uint8_t* __restrict planes, int64_t pitch) {
  if (channels == 3 && pixels.column_stride == 3 && pixels.channel_stride == 1) {
    uint8_t* __restrict green = planes + pitch;
    uint8_t* __restrict blue = planes + 2 * pitch;
    for (int64_t x = 0; x < count; ++x) {
      planes[x] = row[3 * x];
      green[x] = row[3 * x + 1];
      blue[x] = row[3 * x + 2];
    }
    return;
  }
  const int64_t stride = pixels.column_stride;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const uint8_t* from = row + channel * pixels.channel_stride;
    if (stride == 1) {
      std::memcpy(planes + channel * pitch, from, count);
    } else {
      for (int64_t x = 0; x < count; ++x) planes[channel * pitch + x] = from[x * stride];
    }
  }
}

template <class Value, class Convert>
BATCHLOOM_INLINE inline void write_row(const uint8_t* __restrict plane, int64_t width, bool flipped,
                                       Value* __restrict out, const Convert& convert) {
  if (flipped) {
    for (int64_t x = 0; x < width; ++x) out[x] = convert(plane[width - 1 - x]);
  } else {
    for (int64_t x = 0; x < width; ++x) out[x] = convert(plane[x]);
  }
}

}  // namespace

Crop::Crop(const CropOptions& options, int64_t image_height, int64_t image_width, Key key)
    : top(place(options, image_height - options.height, key, kTop)),
      left(place(options, image_width - options.width, key, kLeft)),
      rows{std::max<int64_t>(top, 0), std::min(top + options.height, image_height)},
      columns{std::max<int64_t>(left, 0), std::min(left + options.width, image_width)},
      flipped(options.flip && key.below(2, kFlip) == 1) {}

void write_crop(const CropOptions& options, const Crop& crop, const Pixels& pixels,
                std::byte* out) {
  const int64_t width = options.width;
  std::vector<uint8_t> planes(options.channels * width);  // one row of each channel
  vectorised([&](auto) BATCHLOOM_INLINE {
    for (int64_t y = 0; y < options.height; ++y) {
      const int64_t row = crop.top + y - crop.rows.begin;
      if (row >= 0 && row < crop.rows.size()) {
        const uint8_t* from = pixels.first + row * pixels.row_stride;
        const uint8_t* later =
            from + std::min(kRowsAhead, crop.rows.size() - 1 - row) * pixels.row_stride;
        for (int64_t at = 0; at < crop.columns.size() * pixels.column_stride + 63; at += 64) {
          __builtin_prefetch(later + at);
        }
        split_channels(from, pixels, crop.columns.size(), options.channels,
                       planes.data() + (crop.columns.begin - crop.left), width);
      } else {
        std::ranges::fill(planes, 0);
      }
      for (int64_t channel = 0; channel < options.channels; ++channel) {
        const uint8_t* plane = planes.data() + channel * width;
        const int64_t at = (channel * options.height + y) * width;
        if (options.means.empty()) {
          write_row(plane, width, crop.flipped, reinterpret_cast<uint8_t*>(out) + at,
                    [](uint8_t value) BATCHLOOM_INLINE { return value; });
          continue;
        }
        // Real divisions, in torchvision's order, so that every bit agrees with it.
        const float mean = options.means[channel];
        const float deviation = options.deviations[channel];
        write_row(plane, width, crop.flipped, reinterpret_cast<float*>(out) + at,
                  [=](uint8_t value) BATCHLOOM_INLINE {
                    return (static_cast<float>(value) / 255.0F - mean) / deviation;
                  });
      }
    }
  });
}

}  // namespace batchloom
