// What the copying kernels share.
#pragma once

#include <algorithm>
#include <cstring>

#include "batchloom/core/memory.h"
#include "batchloom/core/simd.h"

namespace batchloom {

constexpr size_t kLine = kCacheLine;
// From here on the hardware prefetcher has time to take over, and memcpy is the best loop.
constexpr size_t kLongRow = 16384;

// How many rows of this size a kernel asks for before it copies them.
constexpr size_t rows_ahead(size_t bytes) {
  constexpr size_t kBytesAhead = 8192;
  constexpr size_t kMostRows = 48;
  return std::clamp<size_t>(kBytesAhead / bytes, 1, kMostRows);
}

// Of one run. The hardware prefetcher fetches the rest.
constexpr size_t kMostPrefetched = 4096;

inline void prefetch_start(const std::byte* run, size_t bytes) {
  for (size_t at = 0; at < std::min(bytes, kMostPrefetched); at += kLine)
    __builtin_prefetch(run + at);
}

template <size_t kBytes, size_t kVector>
BATCHLOOM_INLINE inline void copy_block(const std::byte* from, std::byte* to) {
  if constexpr (kBytes <= 16) {
    std::memcpy(to, from, kBytes);
  } else {
    // A plain memcpy of this size may be compiled for narrower vectors than the target has.
    constexpr size_t kWidth = std::min(kBytes, kVector);
    using Vector [[gnu::vector_size(kWidth)]] = char;
    for (size_t at = 0; at < kBytes; at += kWidth) {
      Vector vector;
      std::memcpy(&vector, from + at, kWidth);
      std::memcpy(to + at, &vector, kWidth);
    }
  }
}

}  // namespace batchloom
