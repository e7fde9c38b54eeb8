#include "batchloom/gather/dense.h"

#include <algorithm>

namespace batchloom {
namespace {

constexpr size_t kRowsAtOnce = 1024;

bool consecutive(std::span<const int64_t> rows) {
  const auto gap = [](int64_t row, int64_t next) { return next != row + 1; };
  return std::ranges::adjacent_find(rows, gap) == rows.end();
}

}  // namespace

Dense::Dense(std::span<const ArrayView> parts) : shape_(parts.front().shape) {
  for (const ArrayView& part : parts) {
    if (part.shape.front() == 0 && parts.size() > 1) continue;  // its strides are arbitrary
    parts_.push_back({part.data, part.strides.front(), RowLayout(part)});
    index_.append(part.shape.front());
    one_layout_ = one_layout_ && parts_.back().layout == parts_.front().layout;
  }
}

void Dense::measure(const Selection& selection, std::span<Array> arrays) const {
  arrays[0].shape = shape_;
  arrays[0].shape.front() = selection.size();
}

void Dense::fill(const Selection& selection, Range entries, std::span<const Array> arrays) const {
  if (entries.size() == 0) return;
  const Part& first = parts_.front();
  const int64_t row_bytes = first.layout.row_bytes();
  auto rows = std::span(selection.rows).subspan(entries.begin, entries.size());
  std::byte* out = arrays[0].data<std::byte>() + entries.begin * row_bytes;

  if (parts_.size() == 1 && consecutive(rows)) {
    return first.layout.copy(first.data + rows[0] * first.stride, first.stride, entries.size(),
                             out);
  }
  if (!one_layout_) {
    for (const int64_t row : rows) {
      const auto place = index_.find(row);
      const Part& part = parts_[place.part];
      part.layout.copy(part.data + place.row * part.stride, part.stride, 1, out);
      out += row_bytes;
    }
    return;
  }
  while (!rows.empty()) {
    const size_t count = std::min(rows.size(), kRowsAtOnce);
    const std::byte* sources[kRowsAtOnce];
    locate(rows.first(count), sources);
    first.layout.copy({sources, count}, out);
    rows = rows.subspan(count);
    out += count * row_bytes;
  }
}

void Dense::locate(std::span<const int64_t> rows, const std::byte** sources) const {
  if (parts_.size() == 1) {
    const std::byte* data = parts_.front().data;
    const int64_t stride = parts_.front().stride;
    for (const int64_t row : rows) *sources++ = data + row * stride;
    return;
  }
  for (const int64_t row : rows) {
    const auto place = index_.find(row);
    *sources++ = parts_[place.part].data + place.row * parts_[place.part].stride;
  }
}

}  // namespace batchloom
