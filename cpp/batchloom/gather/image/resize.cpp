#include "batchloom/gather/image/resize.h"

#include <cmath>
#include <limits>

#include "batchloom/gather/image/transpose.h"

namespace batchloom::image {
namespace {

constexpr std::int32_t kHalf = 1 << (kWeightBits - 1);
constexpr int64_t kWidestVector = 64;

// One weighted sum, of samples that lie `stride` bytes apart.
template <class T>
void sum_one(const uint8_t* from, int64_t stride, const Taps& taps, int64_t place, uint8_t* out) {
  if constexpr (sizeof(T) == 1) {
    std::int32_t sum = kHalf;
    for (int64_t tap = 0; const std::int32_t weight : taps.fixed_weights(place)) {
      sum += from[tap++ * stride] * weight;
    }
    *out = static_cast<uint8_t>(std::clamp(sum >> kWeightBits, 0, 255));
  } else {
    T sample;
    double sum = 0;
    for (int64_t tap = 0; const double weight : taps.weights(place)) {
      std::memcpy(&sample, from + tap++ * stride, sizeof sample);
      sum += sample * weight;
    }
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      sum = std::clamp<double>(std::round(sum), Limits::min(), Limits::max());
    }
    sample = static_cast<T>(sum);
    std::memcpy(out, &sample, sizeof sample);
  }
}

// For wide samples, and for images too small for vectors.
void resize_by_sample(const Pixels& pixels, const Taps& taps, bool vertical, Image& out) {
  with_type(pixels.sample, [&]<class T>(T) {
    const int64_t stride = vertical ? pixels.row_stride : pixels.column_stride;
    for (int64_t y = 0; y < out.pixels().size.height; ++y) {
      uint8_t* to = out.row(y);
      for (int64_t x = 0; x < out.pixels().size.width; ++x) {
        const uint8_t* from = vertical ? pixels.at(taps.first(y), x) : pixels.at(y, taps.first(x));
        for (int64_t channel = 0; channel < pixels.channels; ++channel, to += sizeof(T)) {
          sum_one<T>(from + channel * sizeof(T), stride, taps, vertical ? y : x, to);
        }
      }
    }
  });
}

// `kBytes` weighted sums side by side. The four bytes of each word are summed apart and put back,
// which widens and narrows them without a shuffle.
template <size_t kBytes>
BATCHLOOM_INLINE inline void sum_vector(const uint8_t* from, int64_t stride,
                                        std::span<const std::int32_t> weights, uint8_t* out) {
  using Words = SimdVector<uint32_t, kBytes>;
  using Sums = SimdVector<std::int32_t, kBytes>;
  const Sums zero{};
  Sums sums[4] = {zero + kHalf, zero + kHalf, zero + kHalf, zero + kHalf};
  Words words;
  for (int64_t tap = 0; const std::int32_t weight : weights) {
    std::memcpy(&words, from + tap++ * stride, kBytes);
#pragma GCC unroll 4
    for (int byte = 0; byte < 4; ++byte) sums[byte] += Sums(words >> 8 * byte & 255) * weight;
  }
  words = Words{};
#pragma GCC unroll 4
  for (int byte = 0; byte < 4; ++byte) {
    Sums level = sums[byte] >> kWeightBits;
    level = level < 0 ? zero : level;
    level = level > 255 ? zero + 255 : level;
    words |= Words(level) << 8 * byte;
  }
  std::memcpy(out, &words, kBytes);
}

}  // namespace

Image resize_vertically(const Pixels& pixels, const Taps& taps) {
  Image out({taps.size(), pixels.size.width}, pixels.channels, pixels.sample);
  const int64_t bytes = pixels.size.width * pixels.channels;
  if (bytes_of(pixels.sample) > 1 || bytes < kWidestVector) {
    resize_by_sample(pixels, taps, true, out);
    return out;
  }
  vectorised([&](auto vector) BATCHLOOM_INLINE {
    const int64_t stride = pixels.row_stride;
    for (int64_t y = 0; y < taps.size(); ++y) {
      const uint8_t* from = pixels.at(taps.first(y));
      uint8_t* to = out.row(y);
      const auto weights = taps.fixed_weights(y);
      for (int64_t next = 0; next < bytes; next += vector) {
        const int64_t at = std::min<int64_t>(next, bytes - vector);
        sum_vector<vector>(from + at, stride, weights, to + at);
      }
    }
  });
  return out;
}

// Transposes strips of rows, so that this pass too has one weight for a whole vector.
Image resize_horizontally(const Pixels& pixels, const Taps& taps) {
  constexpr int64_t kStrip = kWidestVector;
  const int64_t height = pixels.size.height;
  const int64_t channels = pixels.channels;
  Image out({height, taps.size()}, channels, pixels.sample);
  const int64_t bytes = pixels.size.width * channels;
  const int64_t out_bytes = taps.size() * channels;
  if (bytes_of(pixels.sample) > 1 || std::min({height, bytes, out_bytes}) < kTileSide) {
    resize_by_sample(pixels, taps, false, out);
    return out;
  }
  std::vector<uint8_t> memory((bytes + out_bytes + 1) * kStrip);
  uint8_t* const columns =
      memory.data() + -reinterpret_cast<std::uintptr_t>(memory.data()) % kStrip;
  uint8_t* const sums = columns + bytes * kStrip;
  vectorised([&](auto vector) BATCHLOOM_INLINE {
    for (int64_t next = 0; next < height; next += kStrip) {
      const int64_t top = std::min(next, height - kTileSide);
      const int64_t rows = std::min(kStrip, height - top);
      transpose(pixels.at(top), pixels.row_stride, {rows, bytes}, columns, kStrip);
      for (int64_t x = 0; x < taps.size(); ++x) {
        const uint8_t* from = columns + taps.first(x) * channels * kStrip;
        uint8_t* to = sums + x * channels * kStrip;
        const auto weights = taps.fixed_weights(x);
        for (int64_t channel = 0; channel < channels * kStrip; channel += kStrip) {
          for (int64_t at = channel; at < channel + rows; at += vector) {
            sum_vector<vector>(from + at, channels * kStrip, weights, to + at);
          }
        }
      }
      transpose(sums, kStrip, {out_bytes, rows}, out.row(top), out_bytes);
    }
  });
  return out;
}

}  // namespace batchloom::image
