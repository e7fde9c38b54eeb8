#include "batchloom/gather/joined.h"

#include "batchloom/core/simd.h"
#include "batchloom/gather/copy/run_copier.h"

namespace batchloom {
namespace {

template <class Index>
std::span<Index> as_indices(std::byte* first, std::byte* end) {
  return {reinterpret_cast<Index*>(first), reinterpret_cast<Index*>(end)};
}

[[noreturn]] void refuse_index(const std::string& field, int64_t graph, int64_t index,
                               int64_t nodes) {
  throw DataError(DataError::Kind::index, field + " of graph " + std::to_string(graph) +
                                              " has the index " + std::to_string(index) +
                                              ", but the graph has " + std::to_string(nodes) +
                                              " nodes");
}

}  // namespace

Joined::Joined(std::span<const ArrayView> values, std::string name, GraphAxis axis,
               std::shared_ptr<const Offsets> nodes)
    : chunks_(values.begin(), values.end()),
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
    throw DataError(DataError::Kind::value,
                    name_ + ": a batch has " + std::to_string(nodes) +
                        " nodes, which is past int32; give its indices as int64");
  }
}

void Joined::fill(const Selection& selection, Range entries, std::span<const Array> arrays) const {
  const int64_t row_bytes = chunks_.front().row_bytes();
  std::byte* const first =
      arrays[0].memory + axis_.offsets->total(selection, entries.begin) * row_bytes;
  std::byte* out = first;
  // Indices are read again at once, so they should stay in the cache.
  RunCopier copier(nodes_ ? 0 : arrays[0].shape.front() * row_bytes);
  const auto rows = std::span(selection.rows).subspan(entries.begin, entries.size());
  axis_.offsets->for_each_row(rows, [&](const Offsets::Found& row) {
    copier.add(chunks_[row.chunk], row.values, out, row_bytes);
    out += row.values.size() * row_bytes;
  });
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
  const int64_t per_value = chunks_.front().row_bytes() / item_bytes_;
  auto nodes_before = static_cast<Unsigned>(nodes_->total(selection, entries.begin));
  vectorised([&](auto) BATCHLOOM_INLINE {
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const int64_t row = selection.rows[entry];
      const auto own = indices.first(axis_.offsets->size_of(row) * per_value);
      const auto nodes = static_cast<Unsigned>(nodes_->size_of(row));
      const Unsigned offset = nodes_before;
      Unsigned largest = 0;
      for (Index& index : own) {
        largest = std::max(largest, static_cast<Unsigned>(index));
        index = static_cast<Index>(static_cast<Unsigned>(index) + offset);
      }
      if (largest >= nodes && !own.empty()) {
        refuse_index(name_, row, static_cast<Index>(largest), nodes);
      }
      indices = indices.subspan(own.size());
      nodes_before += nodes;
    }
  });
  std::ranges::fill(indices, static_cast<Index>(nodes_before));
}

void Joined::check_indices(int64_t graphs) const {
  Selection selection;
  std::vector<int64_t> memory;
  Array array;
  for (int64_t graph = 0; graph < graphs; ++graph) {
    allow_interrupt(graph);
    selection.rows.assign(1, graph);
    array.shape.assign(1, axis_.size(selection));
    memory.resize(divide_up(array.shape[0] * chunks_.front().row_bytes(), sizeof(int64_t)));
    array.memory = reinterpret_cast<std::byte*>(memory.data());
    fill(selection, {0, 1}, {&array, 1});
  }
}

bool Joined::mapped() const { return std::ranges::any_of(chunks_, &Rows::mapped); }

void Joined::read_ahead(Range rows) const {
  axis_.offsets->for_each_chunk(rows,
                                [&](int64_t chunk, Range own) { chunks_[chunk].read_ahead(own); });
}

}  // namespace batchloom
