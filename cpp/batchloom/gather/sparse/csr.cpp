// How many entries a row keeps is known only once it has been read. So `fill` gives each row the
// room of all its stored entries, and `finish` closes the gaps that repeated ones have left.
#include "batchloom/gather/sparse/csr.h"

#include <cstring>
#include <new>

#include "batchloom/core/simd.h"
#include "batchloom/gather/copy/line_copy.h"

namespace batchloom {
namespace {

constexpr int64_t kAlignment = kLine;
constexpr int64_t kMostEntries = int64_t{1} << 50;  // whose bytes cannot overflow

// After the header: where `fill` has put each row's entries.
Range* places(const Array& array) { return reinterpret_cast<Range*>(array.memory + kAlignment); }
static_assert(sizeof(Csr::Header) <= kAlignment);

// Returns whether the indices rise.
template <class From, class To>
bool copy_rising(std::span<const From> indices, To* out) {
  From falls = 0;
  vectorised([&falls, indices, out](auto) BATCHLOOM_INLINE {
    From any = 0;
    out[0] = static_cast<To>(indices[0]);
    for (size_t i = 1; i < indices.size(); ++i) {
      any |= indices[i] <= indices[i - 1];
      out[i] = static_cast<To>(indices[i]);
    }
    falls = any;
  });
  return falls == 0;
}

void set_offset(const Array& array, const Csr::Header& header, int64_t row, int64_t offset) {
  std::byte* offsets = array.memory + header.offsets_at;
  if (header.index_bytes == 8) {
    reinterpret_cast<int64_t*>(offsets)[row] = offset;
  } else {
    reinterpret_cast<std::int32_t*>(offsets)[row] = static_cast<std::int32_t>(offset);
  }
}

}  // namespace

Csr::Header Csr::layout(int64_t rows, int64_t entries) const {
  const int64_t index_bytes = std::max(entries, rows_.width()) > INT32_MAX ? 8 : 4;
  const int64_t offsets_at = kAlignment + round_up(rows * int64_t{sizeof(Range)}, kAlignment);
  const int64_t indices_at = offsets_at + round_up((rows + 1) * 8, kAlignment);
  return {rows, entries, index_bytes, offsets_at, indices_at, indices_at + entries * index_bytes};
}

// From the buffer's size, not from the matrix, which its owner may have changed since `measure`.
Csr::Header Csr::layout_of(const Selection& selection, const Array& array) const {
  const int64_t bytes = array.shape[0] - layout(selection.size(), 0).indices_at;
  const Header narrow = layout(selection.size(), bytes / (4 + rows_.value_bytes()));
  if (narrow.index_bytes == 4) return narrow;
  return layout(selection.size(), bytes / (8 + rows_.value_bytes()));
}

void Csr::measure(const Selection& selection, std::span<Array> arrays) const {
  const int64_t entries = rows_.offsets().total(selection, selection.size());
  if (entries > kMostEntries) throw std::bad_alloc();
  const Header room = layout(selection.size(), round_up(entries, kAlignment / 4));
  arrays[0].shape = {room.values_at + room.entries * rows_.value_bytes()};
}

void Csr::fill(const Selection& selection, Range entries, std::span<const Array> arrays) const {
  const Array& array = arrays[0];
  const Header room = layout_of(selection, array);
  std::vector<int64_t> memory;
  int64_t at = rows_.offsets().total(selection, entries.begin);
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (entry + 1 < entries.end) rows_.prefetch(selection.rows[entry + 1]);
    SparseRows::Row row = rows_.find(selection.rows[entry]);
    const int64_t stored = row.size;
    if (stored > room.entries - at) rows_.offsets().refuse_change(row.number);
    std::byte* indices = array.memory + room.indices_at + at * room.index_bytes;
    if (!copy_indices(row, room.index_bytes, indices)) {
      row = rows_.summed(row, memory);
      copy_indices(row, room.index_bytes, indices);
    }
    rows_.write(row, row.values, row.size,
                array.memory + room.values_at + at * rows_.value_bytes());
    places(array)[entry] = {at, at + row.size};
    at += stored;
  }
}

// Returns whether they rise and lie within the matrix.
bool Csr::copy_indices(const SparseRows::Row& row, int64_t index_bytes, std::byte* out) const {
  return row.size == 0 || row.with_indices([&](auto indices) {
    const bool rises = index_bytes == 8
                           ? copy_rising(indices, reinterpret_cast<int64_t*>(out))
                           : copy_rising(indices, reinterpret_cast<std::int32_t*>(out));
    return rises && indices.front() >= 0 && indices.back() < rows_.width();
  });
}

void Csr::finish(const Selection& selection, std::span<const Array> arrays) const {
  const Array& array = arrays[0];
  Header header = layout_of(selection, array);
  int64_t kept = 0;
  for (int64_t entry = 0; entry < selection.size(); ++entry) {
    const Range place = places(array)[entry];
    if (place.begin < kept) rows_.offsets().refuse_change(selection.rows[entry]);
    const auto close_gap = [&](int64_t first, int64_t bytes) {
      std::byte* items = array.memory + first;
      std::memmove(items + kept * bytes, items + place.begin * bytes, place.size() * bytes);
    };
    if (place.begin != kept) {
      close_gap(header.indices_at, header.index_bytes);
      close_gap(header.values_at, rows_.value_bytes());
    }
    set_offset(array, header, entry, kept);
    kept += place.size();
  }
  set_offset(array, header, selection.size(), kept);
  header.entries = kept;
  std::memcpy(array.memory, &header, sizeof(header));
}

}  // namespace batchloom
