#pragma once

#include <cstring>

#include "batchloom/core/simd.h"
#include "batchloom/gather/image/pixels.h"

namespace batchloom::image {

constexpr int64_t kTileSide = 16;

namespace detail {

using TileRow = uint8_t __attribute__((vector_size(kTileSide)));

// The bytes of half of `a` and of half of `b`, from byte `n` on, in turns.
template <int n>
BATCHLOOM_INLINE inline TileRow interleave(TileRow a, TileRow b) {
#define BATCHLOOM_TURNS                                                                        \
  n, n + 16, n + 1, n + 17, n + 2, n + 18, n + 3, n + 19, n + 4, n + 20, n + 5, n + 21, n + 6, \
      n + 22, n + 7, n + 23
#if defined(__clang__)
  return __builtin_shufflevector(a, b, BATCHLOOM_TURNS);
#else
  return __builtin_shuffle(a, b, TileRow{BATCHLOOM_TURNS});
#endif
#undef BATCHLOOM_TURNS
}

// A perfect shuffle rotates the eight bits of a byte's place by one, so four swap row and column.
BATCHLOOM_INLINE inline void transpose_tile(const uint8_t* from, int64_t from_stride, uint8_t* to,
                                            int64_t to_stride) {
  TileRow rows[2][kTileSide];
#pragma GCC unroll 16
  for (int i = 0; i < kTileSide; ++i) std::memcpy(&rows[0][i], from + i * from_stride, kTileSide);
#pragma GCC unroll 32
  for (int step = 0; step < 32; ++step) {
    const int old = step / 8 % 2;
    const int64_t i = step % 8;
    rows[1 - old][2 * i] = interleave<0>(rows[old][i], rows[old][i + 8]);
    rows[1 - old][2 * i + 1] = interleave<8>(rows[old][i], rows[old][i + 8]);
  }
#pragma GCC unroll 16
  for (int i = 0; i < kTileSide; ++i) std::memcpy(to + i * to_stride, &rows[0][i], kTileSide);
}

}  // namespace detail

// Transposes a matrix of bytes. Both its sides are at least a tile's, so the last tiles can
// overlap.
BATCHLOOM_INLINE inline void transpose(const uint8_t* from, int64_t from_stride, Size size,
                                       uint8_t* to, int64_t to_stride) {
  for (int64_t row = 0; row < size.height; row += kTileSide) {
    const int64_t y = std::min(row, size.height - kTileSide);
    for (int64_t column = 0; column < size.width; column += kTileSide) {
      const int64_t x = std::min(column, size.width - kTileSide);
      detail::transpose_tile(from + y * from_stride + x, from_stride, to + x * to_stride + y,
                             to_stride);
    }
  }
}

}  // namespace batchloom::image
