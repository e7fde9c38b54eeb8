#include "batchloom/gather/dense.h"

#include <algorithm>

#include "batchloom/gather/copy/copy_rows.h"
#include "batchloom/gather/copy/run_copier.h"

namespace batchloom {
namespace {

bool consecutive(std::span<const int64_t> rows) {
  const auto gap = [](int64_t row, int64_t next) { return next != row + 1; };
  return std::ranges::adjacent_find(rows, gap) == rows.end();
}

}  // namespace

Dense::Dense(std::span<const ArrayView> arrays)
    : ArrayKernel(arrays), one_layout_(std::ranges::all_of(chunks(), [&](const Rows& chunk) {
        return chunk.layout() == chunks().front().layout();
      })) {}

void Dense::fill(const Selection& selection, Range entries, std::span<const Array> arrays) const {
  for (int64_t first = entries.begin; first < entries.end; first += kRowsAtOnce) {
    const auto rows =
        std::span(selection.rows).subspan(first, std::min(kRowsAtOnce, entries.end - first));
    const int64_t row_bytes = chunks().front().row_bytes();
    std::byte* out = arrays[0].memory + first * row_bytes;
    if (RunCopier::streams(selection.size() * row_bytes, row_bytes)) {
      stream(rows, out, selection.size() * row_bytes);
    } else {
      copy(rows, out);
    }
  }
}

void Dense::stream(std::span<const int64_t> rows, std::byte* out, int64_t array_bytes) const {
  RunCopier copier(array_bytes);
  const int64_t row_bytes = chunks().front().row_bytes();
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto [chunk, row] = find(rows[i]);
    copier.add(chunks()[chunk], {row, row + 1}, out + i * row_bytes, row_bytes);
  }
  copier.flush();
}

void Dense::copy(std::span<const int64_t> rows, std::byte* out) const {
  const Rows& first = chunks().front();
  const std::byte* sources[kRowsAtOnce];
  if (chunks().size() == 1) {
    if (consecutive(rows)) return first.copy({rows.front(), rows.back() + 1}, out);
    first.locate(rows, sources);
    return first.layout().copy({sources, rows.size()}, out, cached());
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto [chunk, row] = find(rows[i]);
    sources[i] = chunks()[chunk].at(row);
    if (!one_layout_) chunks()[chunk].copy({row, row + 1}, out + i * first.row_bytes());
  }
  if (one_layout_) first.layout().copy({sources, rows.size()}, out, cached());
}

}  // namespace batchloom
