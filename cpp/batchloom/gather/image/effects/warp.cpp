// Pillow's affine transform. Each stretch of a row goes through short loops that vectorise: where
// its pixels lie in the source, the bytes around those places, and the levels between those bytes.
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "batchloom/gather/image/effects/kernels.h"

namespace batchloom::image::kernels {
namespace {

using std::int32_t;

static_assert(std::endian::native == std::endian::little, "a word's low byte must be its first");

constexpr int kStretch = 32;
constexpr int kMargin = 2;  // as far as the cubic reaches outside the image
constexpr int32_t kOutside = -1;

template <class T>
using Stretch = std::array<T, kStretch>;

// The source with a margin of its edges, in numbers that fit the lanes of a vector.
struct Source {
  const uint8_t* first;  // of the margin
  int32_t height;
  int32_t width;
  int32_t channels;
  int32_t row_stride;

  BATCHLOOM_INLINE int32_t offset(int32_t y, int32_t x) const {
    return (y + kMargin) * row_stride + (x + kMargin) * channels;
  }

  template <class T>
  BATCHLOOM_INLINE bool contains(T y, T x) const {
    return (x >= 0) & (x < width) & (y >= 0) & (y < height);
  }

  // A word of bytes, or any word for an offset that is `kOutside`.
  BATCHLOOM_INLINE uint32_t word(int32_t at, int64_t further = 0) const {
    uint32_t bytes;
    std::memcpy(&bytes, first + std::max(at, 0) + further, sizeof bytes);
    return bytes;
  }
};

// Calls `sample(y, x, offsets, colours)` for each stretch, in order. It gives the offset of each
// pixel in the source, or `kOutside`, and the pixel's channels in the low bytes of a word.
template <class Sample>
Image paint_stretches(const Warp& warp, int64_t channels, const Sample& sample) {
  const auto height = warp.size.height;
  const auto width = warp.size.width;
  // Stretches are written whole, so they overrun into the next row, and the last into spare ones.
  Image out({height + divide_up(kStretch + 3, width), width}, channels);
  vectorised([&, height, width](auto) BATCHLOOM_INLINE {
    const uint32_t fill = warp.fill[0] | warp.fill[1] << 8 | warp.fill[2] << 16;
    Sample own = sample;
    Stretch<int32_t> offsets;
    Stretch<uint32_t> colours;
    for (int32_t y = 0; y < height; ++y) {
      for (int32_t x = 0; x < width; x += kStretch) {
        own(y, x, offsets, colours);
        for (int i = 0; i < kStretch; ++i) colours[i] = offsets[i] == kOutside ? fill : colours[i];
        uint8_t* to = out.row(y) + x * channels;
        if (channels == 1) {
          for (int i = 0; i < kStretch; ++i) to[i] = static_cast<uint8_t>(colours[i]);
        } else {
#pragma GCC unroll 32
          for (int64_t i = 0; i < kStretch; ++i) std::memcpy(to + 3 * i, &colours[i], 4);
        }
      }
    }
  });
  out.narrow(Box::all_of(warp.size));
  return out;
}

// The nearest pixel, found in fixed point with 16 bits of fraction.
struct NearestFixed {
  Source source;
  std::array<uint32_t, 6> m;

  NearestFixed(Source from, Matrix matrix) : source(from) {
    matrix[2] = matrix[2] + matrix[0] * 0.5 + matrix[1] * 0.5;
    matrix[5] = matrix[5] + matrix[3] * 0.5 + matrix[4] * 0.5;
    std::ranges::transform(matrix, m.begin(), [](double value) {
      return static_cast<uint32_t>(static_cast<int64_t>(std::floor(value * 65536 + 0.5)));
    });
  }

  // Whether Pillow goes this way.
  static bool suits(const Warp& warp) {
    const Matrix& m = warp.matrix;
    for (const auto y : {0.0, static_cast<double>(warp.size.height)}) {
      for (const auto x : {0.0, static_cast<double>(warp.size.width)}) {
        if (std::abs(x * m[0] + y * m[1] + m[2]) >= 32768) return false;
        if (std::abs(x * m[3] + y * m[4] + m[5]) >= 32768) return false;
      }
    }
    return m[1] != 0 || m[3] != 0;
  }

  BATCHLOOM_INLINE void operator()(int32_t y, int32_t x, Stretch<int32_t>& offsets,
                                   Stretch<uint32_t>& colours) const {
    for (int i = 0; i < kStretch; ++i) {
      const int32_t column = static_cast<int32_t>(m[0] * (x + i) + m[1] * y + m[2]) >> 16;
      const int32_t row = static_cast<int32_t>(m[3] * (x + i) + m[4] * y + m[5]) >> 16;
      offsets[i] = source.contains(row, column) ? source.offset(row, column) : kOutside;
    }
    for (int i = 0; i < kStretch; ++i) colours[i] = source.word(offsets[i]);
  }
};

// The nearest pixel, found by adding up steps, whose rounding errors show.
struct NearestByStepping {
  Source source;
  Matrix m;
  std::array<double, 2> next_row{m[2] + m[1] * 0.5 + m[0] * 0.5, m[5] + m[4] * 0.5 + m[3] * 0.5};
  std::array<double, 2> point{};

  BATCHLOOM_INLINE void operator()(int32_t /*y*/, int32_t x, Stretch<int32_t>& offsets,
                                   Stretch<uint32_t>& colours) {
    if (x == 0) point = std::exchange(next_row, {next_row[0] + m[1], next_row[1] + m[4]});
    Stretch<double> columns;
    Stretch<double> rows;
    for (int i = 0; i < kStretch; ++i) {
      columns[i] = std::exchange(point[0], point[0] + m[0]);
      rows[i] = std::exchange(point[1], point[1] + m[3]);
    }
    for (int i = 0; i < kStretch; ++i) {
      const bool inside = source.contains(rows[i], columns[i]);
      offsets[i] = source.offset(static_cast<int32_t>(inside ? rows[i] : 0),
                                 static_cast<int32_t>(inside ? columns[i] : 0)) |
                   (inside ? 0 : kOutside);
    }
    for (int i = 0; i < kStretch; ++i) colours[i] = source.word(offsets[i]);
  }
};

// The value at the fraction `d` of the way between the middle two of some evenly spaced samples.
template <class T, size_t kTaps>
BATCHLOOM_INLINE inline double between(const std::array<T, kTaps>& v, double d) {
  if constexpr (kTaps == 1) {
    return v[0];
  } else if constexpr (kTaps == 2) {
    return v[0] + (v[1] - v[0]) * d;
  } else {
    const T square = 2 * (v[0] - v[1]) + v[2] - v[3];
    const T cube = v[1] - v[0] - v[2] + v[3];
    return v[1] + d * ((v[2] - v[0]) + d * (square + d * cube));
  }
}

// Interpolates in a window of so many rows and columns.
template <int kChannels, int kRows, int kColumns>
struct Interpolated {
  static constexpr int kWords = divide_up(int64_t{kColumns} * kChannels, 4);  // in a window's row

  Source source;
  Matrix m;

  BATCHLOOM_INLINE void operator()(int32_t y, int32_t x, Stretch<int32_t>& offsets,
                                   Stretch<uint32_t>& colours) const {
    Stretch<double> across;
    Stretch<double> down;
    for (int i = 0; i < kStretch; ++i) {
      const double column = m[0] * (x + i + 0.5) + m[1] * (y + 0.5) + m[2];
      const double row = m[3] * (x + i + 0.5) + m[4] * (y + 0.5) + m[5];
      const bool inside = source.contains(row, column);
      across[i] = (inside ? column : 0) - 0.5;
      down[i] = (inside ? row : 0) - 0.5;
      const int32_t left = across[i] < 0 ? -1 : static_cast<int32_t>(across[i]);
      const int32_t top = down[i] < 0 ? -1 : static_cast<int32_t>(down[i]);
      across[i] -= left;
      down[i] -= top;
      offsets[i] = source.offset(top - kRows / 4, left - kColumns / 4) | (inside ? 0 : kOutside);
    }
    Stretch<uint32_t> words[kRows][kWords];
    for (int i = 0; i < kStretch; ++i) {
#pragma GCC unroll 12
      for (int64_t n = 0; n < int64_t{kRows} * kWords; ++n) {
        words[n / kWords][n % kWords][i] =
            source.word(offsets[i], n / kWords * source.row_stride + n % kWords * 4);
      }
    }
    colours.fill(0);
#pragma GCC unroll 3
    for (int channel = 0; channel < kChannels; ++channel) {
      for (int i = 0; i < kStretch; ++i) {
        std::array<double, kRows> rows;
#pragma GCC unroll 4
        for (int row = 0; row < kRows; ++row) {
          std::array<int32_t, kColumns> levels;
#pragma GCC unroll 4
          for (int column = 0; column < kColumns; ++column) {
            const int byte = column * kChannels + channel;
            levels[column] = words[row][byte / 4][i] >> byte % 4 * 8 & 255;
          }
          rows[row] = between(levels, across[i]);
        }
        const auto level = static_cast<int32_t>(between(rows, down[i]));
        colours[i] |= std::min(std::max(level, 0), 255) << 8 * channel;
      }
    }
  }
};

// Whether an axis only moves by whole pixels, as one of a shear does. It then needs a single tap.
bool keeps_rows(const Matrix& m) { return m[3] == 0 && m[4] == 1 && m[5] == std::floor(m[5]); }
bool keeps_columns(const Matrix& m) { return m[0] == 1 && m[1] == 0 && m[2] == std::floor(m[2]); }

// For a warp that keeps both, and so is a copy under every filter.
Image shifted(const Warp& warp, const Pixels& pixels) {
  const auto whole = [](double shift) {
    return static_cast<int64_t>(std::clamp(shift, -1e9, 1e9));
  };
  const Box box{whole(warp.matrix[5]), whole(warp.matrix[2]), warp.size.height, warp.size.width};
  const Box inside = box.within(pixels.size);
  const int64_t channels = pixels.channels;
  const int64_t bytes = box.width * channels;
  Image out(warp.size, channels);
  for (int64_t i = 0; i < bytes; i += channels) {
    for (int64_t c = 0; c < channels; ++c) out.row(0)[i + c] = warp.fill[c];
  }
  for (int64_t y = 1; y < box.height; ++y) std::copy_n(out.row(0), bytes, out.row(y));
  for (int64_t y = inside.top; y < inside.rows().end; ++y) {
    std::copy_n(pixels.at(y, inside.left), inside.width * channels,
                out.row(y - box.top) + (inside.left - box.left) * channels);
  }
  return out;
}

template <int kChannels, int kTaps>
Image interpolate(const Warp& warp, Source source) {
  const Matrix& m = warp.matrix;
  if (keeps_rows(m)) {
    return paint_stretches(warp, kChannels, Interpolated<kChannels, 1, kTaps>{source, m});
  }
  if (keeps_columns(m)) {
    return paint_stretches(warp, kChannels, Interpolated<kChannels, kTaps, 1>{source, m});
  }
  return paint_stretches(warp, kChannels, Interpolated<kChannels, kTaps, kTaps>{source, m});
}

bool fits_lanes(Size size) {
  constexpr int64_t kLongest = 1 << 24;
  return std::max(size.height, size.width) < kLongest &&
         (size.height + 2 * kMargin + 1) * (size.width + 2 * kMargin) * 3 <=
             std::numeric_limits<int32_t>::max();
}

}  // namespace

Image run(const Warp& effect, const Pixels& pixels) {
  require(std::ranges::all_of(effect.matrix, [](double value) { return std::isfinite(value); }),
          "a warp's matrix must be finite");
  require(effect.size.height > 0 && effect.size.width > 0, "a warp's result must not be empty");
  require(fits_lanes(pixels.size) && fits_lanes(effect.size),
          "a warp takes and makes images of up to 700 million pixels");
  require(effect.interpolation <= Interpolation::bicubic, "a warp is nearest, bilinear or bicubic");
  if (keeps_rows(effect.matrix) && keeps_columns(effect.matrix)) return shifted(effect, pixels);
  const Image framed = with_margin(pixels, {kMargin, kMargin}, nearest_edge);
  const Source source{framed.pixels().first, static_cast<int32_t>(pixels.size.height),
                      static_cast<int32_t>(pixels.size.width),
                      static_cast<int32_t>(pixels.channels),
                      static_cast<int32_t>(framed.pixels().row_stride)};
  const bool grey = pixels.channels == 1;
  if (effect.interpolation == Interpolation::bilinear) {
    return grey ? interpolate<1, 2>(effect, source) : interpolate<3, 2>(effect, source);
  }
  if (effect.interpolation == Interpolation::bicubic) {
    return grey ? interpolate<1, 4>(effect, source) : interpolate<3, 4>(effect, source);
  }
  if (NearestFixed::suits(effect)) {
    return paint_stretches(effect, pixels.channels, NearestFixed(source, effect.matrix));
  }
  return paint_stretches(effect, pixels.channels, NearestByStepping{source, effect.matrix});
}

}  // namespace batchloom::image::kernels
