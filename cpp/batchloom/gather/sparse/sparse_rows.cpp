#include "batchloom/gather/sparse/sparse_rows.h"

#include <complex>
#include <cstring>

#include "batchloom/gather/copy/line_copy.h"

namespace batchloom {
namespace {

enum class Boolean : std::uint8_t {};  // any byte, unlike a bool

Boolean sum(Boolean a, Boolean b) { return Boolean{a != Boolean{} || b != Boolean{}}; }

template <class Value>
Value sum(Value a, Value b) {
  return static_cast<Value>(a + b);
}

// Calls visit(a value of the type that adds as these do).
template <class Visit>
void with_type(SparseRows::Kind kind, int64_t bytes, const Visit& visit) {
  using enum SparseRows::Kind;
  if (kind == boolean) return visit(Boolean{});
  if (kind == real) return bytes == 4 ? visit(float{}) : visit(double{});
  if (kind == complex) {
    return bytes == 8 ? visit(std::complex<float>{}) : visit(std::complex<double>{});
  }
  if (bytes == 1) return visit(std::uint8_t{});
  if (bytes == 2) return visit(std::uint16_t{});
  return bytes == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

}  // namespace

SparseRows::SparseRows(std::vector<Chunk> chunks, std::shared_ptr<const Offsets> offsets,
                       int64_t width, std::optional<ColumnCast> cast)
    : chunks_(std::move(chunks)),
      offsets_(std::move(offsets)),
      width_(width),
      cast_(std::move(cast)),
      value_bytes_(cast_ ? cast_->conversions.front().to().bytes
                         : chunks_.front().values.row_bytes()) {}

SparseRows::Row SparseRows::find(int64_t row) const {
  const auto [number, entries] = offsets_->find(row);
  const Chunk& chunk = chunks_[number];
  return {row,
          number,
          chunk.indices.at(entries.begin),
          chunk.values.at(entries.begin),
          entries.size(),
          chunk.indices.row_bytes(),
          chunk.values.row_bytes()};
}

void SparseRows::prefetch(int64_t row) const {
  constexpr int64_t kEntries = 128;  // after which the hardware takes over
  const Row own = find(row);
  prefetch_start(own.indices, std::min(own.size, kEntries) * own.index_bytes);
  prefetch_start(own.values, std::min(own.size, kEntries) * own.value_bytes);
}

void SparseRows::add_to(const Row& row, std::byte* dense) const {
  with_type(chunks_[row.chunk].kind, row.value_bytes, [&]<class Value>(Value) {
    row.with_indices([&, width = static_cast<uint64_t>(width_)](auto indices) {
      const auto* value = reinterpret_cast<const Value*>(row.values);
      auto* out = reinterpret_cast<Value*>(dense);
      for (const int64_t index : indices) {
        if (static_cast<uint64_t>(index) >= width) refuse_index(row.number, index);
        out[index] = sum(out[index], *value++);
      }
    });
  });
}

SparseRows::Row SparseRows::summed(const Row& row, std::vector<int64_t>& memory) const {
  // By index and then by place, so that floats round as they do in a dense row.
  std::vector<std::pair<int64_t, int64_t>> order;
  order.reserve(row.size);
  row.with_indices([&](auto indices) {
    for (const int64_t index : indices) {
      if (index < 0 || index >= width_) refuse_index(row.number, index);
      order.emplace_back(index, std::ssize(order));
    }
  });
  std::ranges::sort(order);

  memory.resize(row.size + divide_up(row.size * row.value_bytes, sizeof(int64_t)));
  int64_t* indices = memory.data();
  auto* values = reinterpret_cast<std::byte*>(indices + row.size);
  int64_t size = 0;
  with_type(chunks_[row.chunk].kind, row.value_bytes, [&]<class Value>(Value total) {
    for (const auto& [index, place] : order) {
      const Value value = reinterpret_cast<const Value*>(row.values)[place];
      const bool repeats = size > 0 && indices[size - 1] == index;
      total = repeats ? sum(total, value) : value;
      if (!repeats) indices[size++] = index;
      std::memcpy(values + (size - 1) * sizeof(Value), &total, sizeof(Value));
    }
  });
  const auto* first = reinterpret_cast<const std::byte*>(indices);
  return {row.number, row.chunk, first, values, size, sizeof(int64_t), row.value_bytes};
}

void SparseRows::write(const Row& row, const std::byte* values, int64_t count,
                       std::byte* out) const {
  if (count == 0) return;
  if (!cast_) {
    std::memcpy(out, values, count * value_bytes_);
  } else if (const auto misfit = cast_->conversions[row.chunk].apply(values, out, count)) {
    cast_->refuse(row.number, *misfit);
  }
}

bool SparseRows::mapped() const {
  return std::ranges::any_of(
      chunks_, [](const Chunk& chunk) { return chunk.indices.mapped() || chunk.values.mapped(); });
}

void SparseRows::read_ahead(Range rows) const {
  offsets_->for_each_chunk(rows, [&](int64_t chunk, Range entries) {
    chunks_[chunk].indices.read_ahead(entries);
    chunks_[chunk].values.read_ahead(entries);
  });
}

void SparseRows::refuse_index(int64_t row, int64_t index) const {
  throw DataError(DataError::Kind::value,
                  offsets_->column() + ": row " + std::to_string(row) + " has the index " +
                      std::to_string(index) + ", but the matrix has " + std::to_string(width_) +
                      " columns; build it again with a shape that holds its indices");
}

}  // namespace batchloom
