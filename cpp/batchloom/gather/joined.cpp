#include "batchloom/gather/joined.h"

#include "batchloom/core/simd.h"
#include "batchloom/gather/copy/run_copier.h"

namespace batchloom {
namespace {

template <class Index>
std::span<Index> as_indices(std::byte* first, std::byte* end) {
  return {reinterpret_cast<Index*>(first), reinterpret_cast<Index*>(end)};
}

}  // namespace

Joined::Joined(std::span<const ArrayView> values, std::string name, GraphAxis axis,
               std::optional<Offsets> nodes)
    : parts_(values.begin(), values.end()),
      name_(std::move(name)),
      axis_(std::move(axis)),
      nodes_(std::move(nodes)),
      shape_(values.front().shape),
      item_bytes_(values.front().item_bytes) {}

void Joined::measure(const Selection& selection, std::span<Array> arrays) const {
  arrays[0].shape = shape_;
  arrays[0].shape.front() = axis_.size(selection);
  if (!nodes_ || item_bytes_ == 8) return;
  if (const int64_t nodes = nodes_->total(selection, selection.size()); nodes > INT32_MAX) {
    throw std::invalid_argument(axis_.column + ": a batch has " + std::to_string(nodes) +
                                " nodes, which is past int32; give " + name_ + " as int64");
  }
}

void Joined::fill(const Selection& selection, Range entries, std::span<const Array> arrays) const {
  const int64_t row_bytes = parts_.front().row_bytes();
  std::byte* const first =
      arrays[0].memory + axis_.spans.total(selection, entries.begin) * row_bytes;
  std::byte* out = first;
  // Indices are read again at once, so they should stay in the cache.
  RunCopier copier(nodes_ ? 0 : arrays[0].shape.front() * row_bytes);
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    const auto [part, values] = axis_.spans.find(selection.rows[entry]);
    copier.add(parts_[part], values, out, row_bytes);
    out += values.size() * row_bytes;
  }
  copier.flush();

  const bool pads = axis_.padded && entries.end == selection.size();
  std::byte* const end = pads ? arrays[0].memory + *axis_.padded * row_bytes : out;
  if (!nodes_) {
    std::fill(out, end, std::byte{0});
  } else if (item_bytes_ == 4) {
    offset_indices(selection, entries, as_indices<std::int32_t>(first, end));
  } else {
    offset_indices(selection, entries, as_indices<int64_t>(first, end));
  }
}

// What is left of `indices` after these entries is padding, and points at the padding graph.
template <class Index>
void Joined::offset_indices(const Selection& selection, Range entries,
                            std::span<Index> indices) const {
  using Unsigned = std::make_unsigned_t<Index>;  // in which a negative index is a large one
  const int64_t per_value = parts_.front().row_bytes() / item_bytes_;
  auto nodes_before = static_cast<Unsigned>(nodes_->total(selection, entries.begin));
  vectorised([&](auto) BATCHLOOM_INLINE {
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const int64_t row = selection.rows[entry];
      const auto own = indices.first(axis_.spans.size_of(row) * per_value);
      const auto nodes = static_cast<Unsigned>(nodes_->size_of(row));
      const Unsigned offset = nodes_before;
      Unsigned largest = 0;
      for (Index& index : own) {
        largest = std::max(largest, static_cast<Unsigned>(index));
        index = static_cast<Index>(static_cast<Unsigned>(index) + offset);
      }
      if (largest >= nodes && !own.empty()) refuse_index(row, static_cast<Index>(largest));
      indices = indices.subspan(own.size());
      nodes_before += nodes;
    }
  });
  std::ranges::fill(indices, static_cast<Index>(nodes_before));
}

void Joined::refuse_index(int64_t row, int64_t index) const {
  throw std::out_of_range(axis_.column + ": " + name_ + " of graph " + std::to_string(row) +
                          " has the index " + std::to_string(index) + ", but the graph has " +
                          std::to_string(nodes_->size_of(row)) + " nodes");
}

void Joined::read_ahead(Range rows) const {
  axis_.spans.for_each_part(rows, [&](int64_t part, Range own) { parts_[part].read_ahead(own); });
}

}  // namespace batchloom
