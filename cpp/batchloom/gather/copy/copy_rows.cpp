// A random gather waits on memory, so these kernels ask for a later row while they copy this one.
#include "batchloom/gather/copy/copy_rows.h"

#include "batchloom/gather/copy/line_copy.h"

namespace batchloom {
namespace {

using Sources = std::span<const std::byte* const>;

constexpr size_t kWideRow = 2048;

// Rows of one number: the processor overlaps these loads well by itself.
template <size_t kBytes>
BATCHLOOM_INLINE inline void copy_scalars(Sources sources, std::byte* out) {
  for (size_t i = 0; i < sources.size(); ++i) std::memcpy(out + i * kBytes, sources[i], kBytes);
}

// Rows of at least kBlock bytes, and of at most twice that unless kBlock is a whole line. The last
// block overlaps the one before it, so no byte-wise tail is left.
template <size_t kBlock, size_t kVector>
BATCHLOOM_INLINE inline void copy_in_blocks(Sources sources, size_t bytes, std::byte* out,
                                            bool cached) {
  const size_t count = sources.size();
  const size_t ahead = rows_ahead(bytes);
  const size_t last_block = bytes - kBlock;
  for (size_t i = 0; i < std::min(ahead, count) && !cached; ++i) {
    for (size_t at = 0; at < bytes; at += kLine) __builtin_prefetch(sources[i] + at);
    __builtin_prefetch(sources[i] + bytes - 1);
  }
  const auto copy = [=](size_t i, auto prefetching) BATCHLOOM_INLINE {
    const std::byte* row = sources[i];
    const std::byte* later = sources[prefetching ? i + ahead : i];
    std::byte* to = out + i * bytes;
    if constexpr (kBlock == kLine) {
      for (size_t at = 0; at < last_block; at += kLine) {
        if (prefetching) __builtin_prefetch(later + at);
        copy_block<kBlock, kVector>(row + at, to + at);
      }
    } else {
      copy_block<kBlock, kVector>(row, to);
    }
    if (prefetching) __builtin_prefetch(later + last_block);
    if (prefetching) __builtin_prefetch(later + bytes - 1);
    copy_block<kBlock, kVector>(row + last_block, to + last_block);
  };
  size_t i = 0;
  for (; i + ahead < count && !cached; ++i) copy(i, std::true_type{});
  for (; i < count; ++i) copy(i, std::false_type{});
}

// Rows of about a page. The hardware prefetcher follows each page by itself, so several rows at
// once keep more lines on their way than one does. Returns the number of rows copied.
template <size_t kVector>
BATCHLOOM_INLINE inline size_t copy_abreast(Sources sources, size_t bytes, std::byte* out) {
  constexpr size_t kAbreast = 4;
  size_t first = 0;
  for (; first + kAbreast <= sources.size(); first += kAbreast) {
    const size_t later = std::min(first + kAbreast, sources.size() - kAbreast);
    for (size_t next = 0; next < bytes; next += kLine) {
      const size_t at = std::min(next, bytes - kLine);
      for (size_t i = 0; i < kAbreast; ++i) {
        __builtin_prefetch(sources[later + i] + at);
        copy_block<kLine, kVector>(sources[first + i] + at, out + (first + i) * bytes + at);
      }
    }
  }
  return first;
}

}  // namespace

void copy_rows(Sources sources, int64_t row_bytes, std::byte* out, bool cached) {
  const auto bytes = static_cast<size_t>(row_bytes);
  switch (bytes) {
    case 0:
      return;
    case 1:
      return copy_scalars<1>(sources, out);
    case 2:
      return copy_scalars<2>(sources, out);
    case 4:
      return copy_scalars<4>(sources, out);
    case 8:
      return copy_scalars<8>(sources, out);
    default:
      break;
  }
  if (bytes >= kLongRow) {
    for (size_t i = 0; i < sources.size(); ++i) std::memcpy(out + i * bytes, sources[i], bytes);
    return;
  }
  vectorised([=](auto width) BATCHLOOM_INLINE {
    constexpr size_t kVector = decltype(width)::value;
    if (bytes >= kWideRow) {
      const size_t done = copy_abreast<kVector>(sources, bytes, out);
      return copy_in_blocks<64, kVector>(sources.subspan(done), bytes, out + done * bytes, true);
    }
    if (bytes >= 64) return copy_in_blocks<64, kVector>(sources, bytes, out, cached);
    if (bytes >= 32) return copy_in_blocks<32, kVector>(sources, bytes, out, cached);
    if (bytes >= 16) return copy_in_blocks<16, kVector>(sources, bytes, out, cached);
    if (bytes >= 8) return copy_in_blocks<8, kVector>(sources, bytes, out, cached);
    if (bytes >= 4) return copy_in_blocks<4, kVector>(sources, bytes, out, cached);
    return copy_in_blocks<2, kVector>(sources, bytes, out, cached);
  });
}

void copy_spaced(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                 int64_t count, int64_t bytes) {
  const auto copy = [=](auto size) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + i * to_stride, from + i * from_stride, size);
  };
  if (from_stride == bytes && to_stride == bytes) {
    std::memcpy(to, from, count * bytes);
  } else if (bytes == 1) {
    copy(std::integral_constant<size_t, 1>{});
  } else if (bytes == 2) {
    copy(std::integral_constant<size_t, 2>{});
  } else if (bytes == 4) {
    copy(std::integral_constant<size_t, 4>{});
  } else if (bytes == 8) {
    copy(std::integral_constant<size_t, 8>{});
  } else {
    copy(bytes);
  }
}

}  // namespace batchloom
