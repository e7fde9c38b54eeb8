#include "batchloom/gather/copy/row_layout.h"

#include <algorithm>
#include <cstring>

#include "batchloom/core/simd.h"
#include "batchloom/gather/copy/copy_rows.h"

namespace batchloom {
namespace {

template <class Word>
void reverse_words(std::byte* data, int64_t bytes) {
  vectorised([=](auto) BATCHLOOM_INLINE {
    for (int64_t at = 0; at < bytes; at += int64_t{sizeof(Word)}) {
      Word word;
      std::memcpy(&word, data + at, sizeof(Word));
      if constexpr (sizeof(Word) == 2) word = __builtin_bswap16(word);
      if constexpr (sizeof(Word) == 4) word = __builtin_bswap32(word);
      if constexpr (sizeof(Word) == 8) word = __builtin_bswap64(word);
      std::memcpy(data + at, &word, sizeof(Word));
    }
  });
}

}  // namespace

RowLayout::RowLayout(const ArrayView& array)
    : item_bytes_(array.item_bytes),
      row_bytes_(array.item_bytes),
      run_bytes_(array.item_bytes),
      swapped_(array.swapped) {
  // From the innermost axis outwards, merging each that carries on where the last one ended.
  for (size_t dimension = array.shape.size() - 1; dimension > 0; --dimension) {
    const Axis axis{array.shape[dimension], array.strides[dimension]};
    row_bytes_ *= axis.size;
    if (axis.size == 1) continue;
    if (axes_.empty() && axis.stride == run_bytes_) {
      run_bytes_ *= axis.size;
    } else if (!axes_.empty() && axis.stride == axes_.back().size * axes_.back().stride) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  std::ranges::reverse(axes_);
}

void RowLayout::copy(std::span<const std::byte* const> sources, std::byte* out, bool cached) const {
  if (row_bytes_ == 0) return;
  if (axes_.empty()) {
    copy_rows(sources, row_bytes_, out, cached);
  } else {
    std::byte* next = out;
    for (const std::byte* source : sources) next = copy_strided(source, axes_, next);
  }
  swap_bytes(out, std::ssize(sources) * row_bytes_);
}

void RowLayout::copy(const std::byte* first, int64_t stride, int64_t count, std::byte* out,
                     int64_t out_stride) const {
  if (row_bytes_ == 0) return;
  if (axes_.empty()) {
    copy_spaced(first, stride, out, out_stride, count, row_bytes_);
  } else {
    for (int64_t i = 0; i < count; ++i)
      copy_strided(first + i * stride, axes_, out + i * out_stride);
  }
  if (out_stride == row_bytes_) return swap_bytes(out, count * row_bytes_);
  for (int64_t i = 0; i < count && !swapped_.empty(); ++i)
    swap_bytes(out + i * out_stride, row_bytes_);
}

void RowLayout::copy_part(const std::byte* row, Range part, std::byte* out) const {
  for (int64_t at = part.begin; at < part.end;) {
    const int64_t run = at / run_bytes_;
    const int64_t skipped = at % run_bytes_;
    const std::byte* from = row + skipped;
    int64_t rest = run;
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); rest /= axis->size, ++axis) {
      from += rest % axis->size * axis->stride;
    }
    // As many whole runs as the innermost axis has left, or else a piece of one.
    const Axis inner = axes_.empty() ? Axis{1, 0} : axes_.back();
    const int64_t bytes = std::min(run_bytes_ - skipped, part.end - at);
    const int64_t count =
        bytes < run_bytes_ ? 1 : std::min((part.end - at) / bytes, inner.size - run % inner.size);
    copy_spaced(from, inner.stride, out + (at - part.begin), bytes, count, bytes);
    at += count * bytes;
  }
  swap_bytes(out, part.size());
}

// Returns the end of what it wrote.
std::byte* RowLayout::copy_strided(const std::byte* from, std::span<const Axis> axes,
                                   std::byte* out) const {
  const auto [size, stride] = axes.front();
  if (axes.size() == 1) {
    copy_spaced(from, stride, out, run_bytes_, size, run_bytes_);
    return out + size * run_bytes_;
  }
  for (int64_t i = 0; i < size; ++i) out = copy_strided(from + i * stride, axes.subspan(1), out);
  return out;
}

void RowLayout::swap_bytes(std::byte* items, int64_t bytes) const {
  if (swapped_.empty()) return;
  const int64_t width = swapped_.front().bytes;
  const bool uniform = std::ssize(swapped_) * width == item_bytes_ &&
                       std::ranges::all_of(swapped_, [&](auto f) { return f.bytes == width; });
  if (uniform && width == 2) return reverse_words<std::uint16_t>(items, bytes);
  if (uniform && width == 4) return reverse_words<uint32_t>(items, bytes);
  if (uniform && width == 8) return reverse_words<uint64_t>(items, bytes);
  for (std::byte* item = items; item != items + bytes; item += item_bytes_) {
    for (const auto [offset, size] : swapped_) std::reverse(item + offset, item + offset + size);
  }
}

}  // namespace batchloom
