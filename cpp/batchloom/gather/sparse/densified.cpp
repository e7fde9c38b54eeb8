#include "batchloom/gather/sparse/densified.h"

namespace batchloom {

void Densified::measure(const Selection& selection, std::span<Array> arrays) const {
  arrays[0].shape = {selection.size(), rows_.width()};
}

void Densified::fill(const Selection& selection, Range entries,
                     std::span<const Array> arrays) const {
  const int64_t row_bytes = rows_.width() * rows_.value_bytes();
  std::vector<std::byte> sums;  // entries add up before they are cast
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (entry + 1 < entries.end) rows_.prefetch(selection.rows[entry + 1]);
    const SparseRows::Row row = rows_.find(selection.rows[entry]);
    std::byte* out = arrays[0].memory + entry * row_bytes;
    if (rows_.casts()) {
      sums.assign(rows_.width() * row.value_bytes, std::byte{0});
      rows_.add_to(row, sums.data());
      rows_.write(row, sums.data(), rows_.width(), out);
    } else {
      // Row by row, so that the sums find their zeros still in the cache.
      std::fill_n(out, row_bytes, std::byte{0});
      rows_.add_to(row, out);
    }
  }
}

}  // namespace batchloom
