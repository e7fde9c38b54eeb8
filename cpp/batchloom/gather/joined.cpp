#include "batchloom/gather/joined.h"

#include <cstring>

#include "batchloom/core/simd.h"

namespace batchloom {
namespace {

constexpr int64_t kEntriesAhead = 4;

template <class Index>
std::span<Index> as_indices(std::byte* first, int64_t bytes) {
  return {reinterpret_cast<Index*>(first), static_cast<size_t>(bytes) / sizeof(Index)};
}

}  // namespace

Joined::Joined(std::span<const ArrayView> values, std::string name, GraphAxis axis,
               std::optional<Spans> nodes)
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
  std::byte* out = arrays[0].memory + axis_.spans.total(selection, entries.begin) * row_bytes;
  int64_t nodes_before = nodes_ ? nodes_->total(selection, entries.begin) : 0;
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (entry + kEntriesAhead < entries.end) {
      const auto later = axis_.spans.find(selection.rows[entry + kEntriesAhead]);
      parts_[later.part].prefetch(later.values);
    }
    const int64_t row = selection.rows[entry];
    const auto [part, values] = axis_.spans.find(row);
    const int64_t bytes = values.size() * row_bytes;
    parts_[part].copy(values, out);
    if (nodes_) {
      if (item_bytes_ == 4) offset_indices(as_indices<std::int32_t>(out, bytes), row, nodes_before);
      if (item_bytes_ == 8) offset_indices(as_indices<int64_t>(out, bytes), row, nodes_before);
      nodes_before += nodes_->size_of(row);
    }
    out += bytes;
  }
  if (!axis_.padded || entries.end < selection.size()) return;

  // Features are padded with zeros, and indices point at the padding graph's first node.
  const int64_t bytes = arrays[0].memory + *axis_.padded * row_bytes - out;
  if (!nodes_) {
    std::memset(out, 0, bytes);
  } else if (item_bytes_ == 4) {
    std::ranges::fill(as_indices<std::int32_t>(out, bytes),
                      static_cast<std::int32_t>(nodes_before));
  } else {
    std::ranges::fill(as_indices<int64_t>(out, bytes), nodes_before);
  }
}

template <class Index>
void Joined::offset_indices(std::span<Index> indices, int64_t row, int64_t nodes_before) const {
  using Unsigned = std::make_unsigned_t<Index>;  // in which a negative index is a large one
  const auto nodes = static_cast<Unsigned>(nodes_->size_of(row));
  const auto offset = static_cast<Unsigned>(nodes_before);
  Unsigned largest = 0;
  vectorised([&](auto) BATCHLOOM_INLINE {
    Unsigned most = 0;
    for (Index& index : indices) {
      most = std::max(most, static_cast<Unsigned>(index));
      index = static_cast<Index>(static_cast<Unsigned>(index) + offset);
    }
    largest = most;
  });
  if (largest < nodes || indices.empty()) return;
  throw std::out_of_range(axis_.column + ": " + name_ + " of graph " + std::to_string(row) +
                          " has the index " + std::to_string(static_cast<Index>(largest)) +
                          ", but the graph has " + std::to_string(nodes) + " nodes");
}

void Joined::read_ahead(Range rows) const {
  axis_.spans.for_each_part(rows, [&](int64_t part, Range own) { parts_[part].read_ahead(own); });
}

}  // namespace batchloom
