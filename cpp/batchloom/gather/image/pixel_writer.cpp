#include "batchloom/gather/image/pixel_writer.h"

#include <cstring>
#include <string>

#include "batchloom/gather/image/image_error.h"

namespace batchloom::image {
namespace {

constexpr int64_t kLevels = 256;
constexpr int64_t kRowsAhead = 8;
constexpr int64_t kRun = 16;             // pixels
constexpr int64_t kBandBytes = 8 << 10;  // of samples, which stay in the first cache

// In runs of one vector, the last of which overlaps: a short row would be mostly a scalar
// remainder.
template <int kStep>
BATCHLOOM_INLINE inline void split_rgb(const uint8_t* row, int64_t count, uint8_t* out,
                                       int64_t pitch) {
  for (int64_t next = 0; next < count; next += kRun) {
    const int64_t first = std::min(next, count - kRun);
    const uint8_t* from = row + 3 * first;
    uint8_t planes[3][kRun];
#pragma GCC unroll 1
    for (int64_t x = 0; x < kRun; ++x) {
      const int64_t place = kStep > 0 ? x : kRun - 1 - x;
      planes[0][place] = from[3 * x];
      planes[1][place] = from[3 * x + 1];
      planes[2][place] = from[3 * x + 2];
    }
    uint8_t* to = kStep > 0 ? out + first : out - first - (kRun - 1);
    for (int plane = 0; plane < 3; ++plane) std::memcpy(to + plane * pitch, planes[plane], kRun);
  }
}

// Copies `count` pixels to places `step` apart, and each one's channels to places `pitch` apart.
BATCHLOOM_INLINE inline void spread(const uint8_t* __restrict row, const Pixels& pixels,
                                    int64_t count, uint8_t* __restrict out, int64_t step,
                                    int64_t pitch) {
  const int64_t stride = pixels.column_stride;
  const bool rgb = pixels.channels == 3 && stride == 3 && pixels.channel_stride == 1;
  if (rgb && std::abs(step) == 1 && count >= kRun) {
    return step == 1 ? split_rgb<1>(row, count, out, pitch) : split_rgb<-1>(row, count, out, pitch);
  }
  if (step == pixels.channels && pitch == 1 && pixels.packed()) {
    std::memcpy(out, row, count * step);
    return;
  }
  for (int64_t channel = 0; channel < pixels.channels; ++channel) {
    const uint8_t* __restrict from = row + channel * pixels.channel_stride;
    uint8_t* __restrict to = out + channel * pitch;
    if (stride == 1 && step == 1) {
      std::memcpy(to, from, count);
    } else if (stride == 1 && step == -1) {
      for (int64_t x = 0; x < count; ++x) to[-x] = from[x];
    } else {
      for (int64_t x = 0; x < count; ++x) to[x * step] = from[x * stride];
    }
  }
}

// The samples of `channels` channels take turns.
template <class Item>
void look_up(const uint8_t* __restrict samples, int64_t count, int64_t channels,
             const std::byte* __restrict table, std::byte* __restrict out) {
  for (int64_t channel = 0; channel < channels; ++channel, table += kLevels * sizeof(Item)) {
#pragma GCC unroll 8
    for (int64_t at = channel; at < count; at += channels) {
      std::memcpy(out + at * sizeof(Item), table + samples[at] * sizeof(Item), sizeof(Item));
    }
  }
}

}  // namespace

PixelWriter::PixelWriter(OutputShape shape, Levels levels)
    : shape_(shape),
      item_bytes_(levels.item_bytes()),
      levels_(std::move(levels)),
      table_(shape.channels * kLevels * item_bytes_) {
  for (int64_t at = 0; at < shape.channels * kLevels; ++at) {
    levels_->write(static_cast<double>(at % kLevels), at / kLevels, &table_[at * item_bytes_]);
  }
}

PixelWriter::PixelWriter(OutputShape shape, int64_t item_bytes, std::vector<std::byte> table)
    : shape_(shape), item_bytes_(item_bytes), table_(std::move(table)) {
  if (std::ssize(table_) != shape.channels * kLevels * item_bytes) {
    throw std::invalid_argument("a table needs 256 items for each channel");
  }
}

// Lays out a band of rows as bytes, and then converts it in long runs.
void PixelWriter::write(const Pixels& pixels, Box window, bool flipped, std::byte* out) const {
  const int64_t channels = shape_.channels;
  if (pixels.channels != channels) {
    throw ImageError("its number of channels is " + std::to_string(pixels.channels) +
                     ", but the column's is " + std::to_string(channels) +
                     "; use mode='RGB' or mode='L' for images of several kinds");
  }
  if (bytes_of(pixels.sample) > 1) return write_wide(pixels, window, flipped, out);

  const auto [height, width] = shape_.size;
  const Box inside = window.within(pixels.size);
  const int64_t planes = shape_.channels_last ? 1 : channels;
  const int64_t step = channels / planes;
  const int64_t line = width * step;
  const int64_t band_rows = std::max<int64_t>(kBandBytes / (width * channels), 1);
  const int64_t margin = inside.left - window.left;
  const int64_t start = (flipped ? width - 1 - margin : margin) * step;

  alignas(64) uint8_t small[kBandBytes];
  std::vector<uint8_t> large(width * channels > kBandBytes ? width * channels : 0);
  uint8_t* const band = large.empty() ? small : large.data();
  for (int64_t top = 0; top < height; top += band_rows) {
    const int64_t rows = std::min(band_rows, height - top);
    const int64_t plane_size = rows * line;
    if (inside != window) std::memset(band, 0, planes * plane_size);
    vectorised([&](auto) BATCHLOOM_INLINE {
      const Pixels own = pixels;  // which the compiler then knows that no store changes
      const int64_t first = window.top + top;
      const int64_t end = std::min(first + rows, inside.rows().end);
      for (int64_t y = std::max(first, inside.top); y < end; ++y) {
        const uint8_t* later = own.at(std::min(y + kRowsAhead, inside.rows().end - 1), inside.left);
        for (int64_t at = 0; at < inside.width * own.column_stride + 63; at += 64) {
          __builtin_prefetch(later + at);
        }
        spread(own.at(y, inside.left), own, inside.width, band + (y - first) * line + start,
               flipped ? -step : step, shape_.channels_last ? 1 : plane_size);
      }
    });
    for (int64_t plane = 0; plane < planes; ++plane) {
      convert(band + plane * plane_size, plane_size, plane,
              out + (plane * height + top) * line * item_bytes_);
    }
  }
}

// The samples are of one channel, or with channels last of all.
void PixelWriter::convert(const uint8_t* samples, int64_t count, int64_t channel,
                          std::byte* out) const {
  const int64_t channels = shape_.channels_last ? shape_.channels : 1;
  if (levels_ && levels_->element == Element::uint8) {
    std::memcpy(out, samples, count);
    return;
  }
  if (levels_ && levels_->element == Element::float32 && channels == 1) {
    // Vectors divide faster than a table can be read.
    return vectorised([=, white = levels_->white, mean = levels_->means[channel],
                       deviation = levels_->deviations[channel]](auto) BATCHLOOM_INLINE {
      const uint8_t* __restrict from = samples;
      float* __restrict to = reinterpret_cast<float*>(out);
      for (int64_t at = 0; at < count; ++at) to[at] = normalise(from[at], white, mean, deviation);
    });
  }
  const auto own = item_bytes_ == 1   ? look_up<uint8_t>
                   : item_bytes_ == 2 ? look_up<std::uint16_t>
                   : item_bytes_ == 4 ? look_up<uint32_t>
                                      : look_up<uint64_t>;
  own(samples, count, channels, &table_[channel * kLevels * item_bytes_], out);
}

// Files with wide samples have one channel.
void PixelWriter::write_wide(const Pixels& pixels, Box window, bool flipped, std::byte* out) const {
  if (!levels_ || pixels.channels != 1) throw ImageError("its samples have more than 8 bits");
  const Image padded = copy_of(pixels, window);
  with_type(pixels.sample, [&](auto sample) {
    for (int64_t y = 0; y < window.height; ++y) {
      for (int64_t x = 0; x < window.width; ++x, out += item_bytes_) {
        std::memcpy(&sample, padded.pixels().at(y, flipped ? window.width - 1 - x : x),
                    sizeof sample);
        levels_->write(sample, 0, out);
      }
    }
  });
}

}  // namespace batchloom::image
