#include "batchloom/plan/detail/packed_lines.h"

namespace batchloom {

PackedEntries::PackedEntries(std::span<const int64_t> lengths, OverlongPolicy policy)
    : lengths_(lengths), policy_(policy) {
  const int64_t rows = listable(std::ssize(lengths));
  for (int64_t row = 0; row < rows; ++row) {
    allow_interrupt(row);
    const int64_t windows = policy.window_count(lengths[row]);
    size_ = listable(size_ + windows);
    if (windows != 1) odd_rows_.push_back({position(row), position(size_)});
  }
  odd_rows_.shrink_to_fit();
}

PackedEntry PackedEntries::operator[](int64_t entry) const {
  // The first odd row that has this entry or comes after it. Rows before that have one each.
  const auto next = std::ranges::upper_bound(odd_rows_, entry, {}, &OddRow::entries_through);
  int64_t row = entry;
  if (next != odd_rows_.begin()) row += int64_t{next[-1].row} + 1 - next[-1].entries_through;
  int64_t window = 0;
  if (next != odd_rows_.end() && row >= next->row) {
    window = row - next->row;
    row = next->row;
  }
  return {row, policy_.window_from(window * (policy_.limit - policy_.overlap), lengths_[row])};
}

int64_t PackedEntries::first_of(int64_t row) const {
  const auto next = std::ranges::lower_bound(odd_rows_, row, {}, &OddRow::row);
  return next == odd_rows_.begin() ? row : next[-1].entries_through + (row - next[-1].row - 1);
}

LineBins PackedEntries::pack(Range rows) const {
  using Size = std::array<std::int32_t, 1>;
  LargeVector<Size> sizes;
  sizes.reserve(of(rows).size());
  policy_.for_each_window(lengths_.subspan(rows.begin, rows.size()), [&](int64_t, Range window) {
    sizes.push_back({static_cast<std::int32_t>(window.size())});
  });
  return {std::ssize(sizes), [&](uint32_t entry) { return sizes[entry]; },
          Size{static_cast<std::int32_t>(policy_.limit)}, LineBins::Turns::largest_first};
}

}  // namespace batchloom
