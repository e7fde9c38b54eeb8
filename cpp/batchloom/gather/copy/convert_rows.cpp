// A conversion takes consecutive numbers. Others are first collected, a few at a time, in a buffer
// that stays in the processor's first cache, so memory is still read once and written once.
#include "batchloom/gather/copy/convert_rows.h"

#include "batchloom/gather/copy/copy_rows.h"
#include "batchloom/gather/copy/line_copy.h"

namespace batchloom {
namespace {

constexpr int64_t kBufferBytes = 16 << 10;
// From here on a row is worth a conversion of its own.
constexpr int64_t kWideRow = 1024;

Misfit in_row(Misfit misfit, int64_t first_row, int64_t row_items) {
  return {first_row + misfit.index / row_items, std::move(misfit.value)};
}

std::optional<Misfit> convert_wide(const Conversion& conversion, const RowLayout& layout,
                                   const std::byte* row, std::byte* out) {
  const int64_t item = conversion.from().bytes;
  if (layout.plain()) return conversion.apply(row, out, layout.row_bytes() / item);
  alignas(kLine) std::byte buffer[kBufferBytes];
  for (int64_t at = 0; at < layout.row_bytes(); at += kBufferBytes) {
    const Range part{at, std::min(at + kBufferBytes, layout.row_bytes())};
    layout.copy_part(row, part, buffer);
    std::byte* to = out + at / item * conversion.to().bytes;
    if (auto misfit = conversion.apply(buffer, to, part.size() / item)) return misfit;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Misfit> convert_rows(const Conversion& conversion, const RowLayout& layout,
                                   std::span<const std::byte* const> sources, std::byte* out,
                                   bool cached) {
  const int64_t bytes = layout.row_bytes();
  if (bytes == 0) return std::nullopt;
  const int64_t items = bytes / conversion.from().bytes;
  const int64_t out_bytes = items * conversion.to().bytes;
  const int64_t count = std::ssize(sources);
  if (bytes >= kWideRow) {
    for (int64_t i = 0; i < count; ++i) {
      if (!cached && layout.plain() && i + 1 < count) prefetch_start(sources[i + 1], bytes);
      if (auto misfit = convert_wide(conversion, layout, sources[i], out + i * out_bytes)) {
        return Misfit{i, misfit->value};
      }
    }
    return std::nullopt;
  }
  alignas(kLine) std::byte buffer[kBufferBytes];
  const int64_t at_once = kBufferBytes / bytes;
  for (int64_t first = 0; first < count; first += at_once) {
    const int64_t size = std::min(at_once, count - first);
    layout.copy(sources.subspan(first, size), buffer, cached);
    if (auto misfit = conversion.apply(buffer, out + first * out_bytes, size * items)) {
      return in_row(*misfit, first, items);
    }
  }
  return std::nullopt;
}

std::optional<Misfit> convert_rows(const Conversion& conversion, const Rows& source, Range rows,
                                   std::byte* out, int64_t out_stride) {
  if (source.row_bytes() == 0 || rows.size() == 0) return std::nullopt;
  const int64_t items = source.row_bytes() / conversion.from().bytes;
  const int64_t out_bytes = items * conversion.to().bytes;
  const bool spaced = out_stride != out_bytes;
  if (source.contiguous() && !spaced) {
    const auto misfit = conversion.apply(source.at(rows.begin), out, rows.size() * items);
    return misfit ? std::optional(in_row(*misfit, 0, items)) : std::nullopt;
  }
  if (source.row_bytes() >= kWideRow) {
    for (int64_t i = 0; i < rows.size(); ++i) {
      const std::byte* row = source.at(rows.begin + i);
      if (auto misfit = convert_wide(conversion, source.layout(), row, out + i * out_stride)) {
        return Misfit{i, misfit->value};
      }
    }
    return std::nullopt;
  }
  static_assert(kWideRow * sizeof(double) <= kBufferBytes);
  alignas(kLine) std::byte buffer[kBufferBytes];
  alignas(kLine) std::byte converted[kBufferBytes];
  const int64_t at_once = kBufferBytes / std::max(source.row_bytes(), out_bytes);
  for (int64_t first = 0; first < rows.size(); first += at_once) {
    const int64_t size = std::min(at_once, rows.size() - first);
    std::byte* to = out + first * out_stride;
    source.copy({rows.begin + first, rows.begin + first + size}, buffer);
    if (auto misfit = conversion.apply(buffer, spaced ? converted : to, size * items)) {
      return in_row(*misfit, first, items);
    }
    if (spaced) copy_spaced(converted, out_bytes, to, out_stride, size, out_bytes);
  }
  return std::nullopt;
}

}  // namespace batchloom
