#include "batchloom/gather/image/copy_pixels.h"

#include <cstring>
#include <utility>

#include "batchloom/core/memory.h"
#include "batchloom/core/simd.h"

namespace batchloom::image {
namespace {

constexpr int64_t kRowsAhead = 8;
constexpr int64_t kRun = 16;  // pixels, or bytes, in one vector

using Lane = uint8_t __attribute__((vector_size(kRun)));

// Byte i of the result is byte `kPick(i)` of the lane.
template <int (*kPick)(int), int... i>
BATCHLOOM_INLINE inline Lane shuffled(Lane lane, std::integer_sequence<int, i...>) {
#if defined(__clang__)
  return __builtin_shufflevector(lane, lane, kPick(i)...);
#else
  return __builtin_shuffle(lane, Lane{static_cast<uint8_t>(kPick(i))...});
#endif
}

// Rows of RGB whose pixels are `kStride` bytes apart: 3, or 4 as in Pillow, and negative if
// flipped. They are read in the order of their addresses.
template <int kStride>
struct RgbRow {
  static constexpr bool kFlipped = kStride < 0;
  static constexpr int kPixel = kFlipped ? -kStride : kStride;

  // In runs of one vector, the last of which overlaps: a short row would be mostly a scalar
  // remainder. There are more pixels than one run.
  BATCHLOOM_INLINE static void split(const uint8_t* row, int64_t count, uint8_t* out,
                                     int64_t pitch) {
    for (int64_t next = 0; next < count; next += kRun) {
      const int64_t first = std::min(next, count - kRun);
      uint8_t planes[3][kRun];
      split_run(row + kPixel * first, first > 0, planes);
      uint8_t* to = out + (kFlipped ? count - first - kRun : first);
      for (int plane = 0; plane < 3; ++plane) std::memcpy(to + plane * pitch, planes[plane], kRun);
    }
  }

  // A fourth byte is read before each pixel if `back`, since none may follow a row's last.
  BATCHLOOM_INLINE static void split_run(const uint8_t* from, int back, uint8_t (*planes)[kRun]) {
#pragma GCC unroll 1
    for (int64_t x = 0; x < kRun; ++x) {
      const int64_t place = kFlipped ? kRun - 1 - x : x;
      if constexpr (kPixel == 3) {
        for (int plane = 0; plane < 3; ++plane) planes[plane][place] = from[3 * x + plane];
      } else {
        uint32_t word;
        std::memcpy(&word, from + 4 * x - back, sizeof word);
        word >>= 8 * back;
        for (int plane = 0; plane < 3; ++plane) {
          planes[plane][place] = static_cast<uint8_t>(word >> 8 * plane);
        }
      }
    }
  }

  // Of a vector that holds four packed pixels, at its end if flipped.
  static constexpr int source_of(int byte) {
    const int own = std::clamp(kFlipped ? byte - 4 : byte, 0, 11);
    return (kFlipped ? 3 - own / 3 : own / 3) * kPixel + own % 3;
  }

  // Four pixels at a time. The spare bytes of each vector are overwritten by the pixels after.
  BATCHLOOM_INLINE static void pack(const uint8_t* row, int64_t count, uint8_t* out) {
    int64_t x = 0;
    for (; x + 6 <= count; x += 4) {
      Lane lane;
      std::memcpy(&lane, row + kPixel * x, kRun);
      lane = shuffled<source_of>(lane, std::make_integer_sequence<int, kRun>());
      std::memcpy(kFlipped ? out + 3 * (count - x) - kRun : out + 3 * x, &lane, kRun);
    }
    for (; x < count; ++x)
      std::memcpy(out + 3 * (kFlipped ? count - 1 - x : x), row + kPixel * x, 3);
  }
};

// Calls `copy` with the lowest pixel of each row, and the row's place in the target.
template <class Copy>
BATCHLOOM_INLINE inline void for_each_row(Pixels pixels, Target target, const Copy& copy) {
  const auto [height, width] = pixels.size;
  const int64_t lowest = pixels.column_stride < 0 ? width - 1 : 0;
  const int64_t bytes = width * std::abs(pixels.column_stride);
  for (int64_t y = 0; y < height; ++y) {
    if (y + kRowsAhead < height) {
      const uint8_t* later = pixels.at(y + kRowsAhead, lowest);
      for (int64_t at = 0; at < bytes + kCacheLine - 1; at += kCacheLine) {
        __builtin_prefetch(later + at);
      }
    }
    copy(pixels.at(y, lowest), target.first + y * target.row_stride);
  }
}

template <int kStride>
BATCHLOOM_INLINE inline void copy_rgb(const Pixels& pixels, const Target& target) {
  const int64_t width = pixels.size.width;
  const int64_t pitch = target.channel_stride;
  const bool planes = target.column_stride == 1;
  for_each_row(pixels, target, [=](const uint8_t* from, uint8_t* to) BATCHLOOM_INLINE {
    planes ? RgbRow<kStride>::split(from, width, to, pitch)
           : RgbRow<kStride>::pack(from, width, to);
  });
}

BATCHLOOM_INLINE inline void copy_forwards(const uint8_t* from, int64_t count, uint8_t* to) {
  if (count < kRun || count > 8 * kRun) return static_cast<void>(std::memcpy(to, from, count));
  for (int64_t next = 0; next < count; next += kRun) {  // a call would take longer
    const int64_t first = std::min(next, count - kRun);
    std::memcpy(to + first, from + first, kRun);
  }
}

constexpr int reversed(int byte) { return int{kRun} - 1 - byte; }

// There is at least one run.
BATCHLOOM_INLINE inline void copy_backwards(const uint8_t* from, int64_t count, uint8_t* to) {
  for (int64_t next = 0; next < count; next += kRun) {
    const int64_t first = std::min(next, count - kRun);
    Lane lane;
    std::memcpy(&lane, from + first, kRun);
    lane = shuffled<reversed>(lane, std::make_integer_sequence<int, kRun>());
    std::memcpy(to + count - first - kRun, &lane, kRun);
  }
}

// One byte of each pixel.
BATCHLOOM_INLINE inline void copy_plane(const Pixels& pixels, const Target& target) {
  const int64_t width = pixels.size.width;
  const int64_t stride = pixels.column_stride;
  const int64_t step = target.column_stride;
  const int64_t start = stride < 0 ? (1 - width) * stride : 0;
  for_each_row(pixels, target, [=](const uint8_t* from, uint8_t* to) BATCHLOOM_INLINE {
    if (step == 1 && stride == 1) return copy_forwards(from, width, to);
    if (step == 1 && stride == -1 && width >= kRun) return copy_backwards(from, width, to);
    for (int64_t x = 0; x < width; ++x) to[x * step] = from[start + x * stride];
  });
}

}  // namespace

std::array<uint8_t, 4> as_sample(uint8_t level, Sample sample) {
  std::array<uint8_t, 4> bytes{};
  with_type(sample, [&]<class T>(T) {
    const T value = level;
    std::memcpy(bytes.data(), &value, sizeof value);
  });
  return bytes;
}

void copy_pixels(const Pixels& pixels, const Target& target) {
  const int64_t sample = bytes_of(pixels.sample);
  const int64_t pixel = pixels.channels * sample;
  const int64_t row = pixels.size.width * pixel;
  const bool packs =
      target.column_stride == pixel && (pixels.channels == 1 || target.channel_stride == sample);
  if (packs && pixels.packed() && pixels.row_stride == row && target.row_stride == row) {
    std::memcpy(target.first, pixels.first, pixels.size.height * row);
    return;
  }
  vectorised([&](auto) BATCHLOOM_INLINE {
    if (packs && pixels.packed()) {
      return for_each_row(pixels, target, [row](const uint8_t* from, uint8_t* to) BATCHLOOM_INLINE {
        copy_forwards(from, row, to);
      });
    }
    const bool splits = target.column_stride == 1 && pixels.size.width > kRun;
    if (pixel == 3 && pixels.channel_stride == 1 && (packs || splits)) {
      if (pixels.column_stride == 3) return copy_rgb<3>(pixels, target);
      if (pixels.column_stride == -3) return copy_rgb<-3>(pixels, target);
      if (pixels.column_stride == 4) return copy_rgb<4>(pixels, target);
      if (pixels.column_stride == -4) return copy_rgb<-4>(pixels, target);
    }
    for (int64_t byte = 0; byte < pixel; ++byte) {
      Pixels from = pixels;
      Target to = target;
      from.first += byte / sample * pixels.channel_stride + byte % sample;
      to.first += byte / sample * target.channel_stride + byte % sample;
      copy_plane(from, to);
    }
  });
}

}  // namespace batchloom::image
