#pragma once

#include <string>

#include "batchloom/core/offset_array.h"
#include "batchloom/core/selection.h"
#include "batchloom/gather/copy/chunk_index.h"

namespace batchloom {

// Which values belong to each row of a column whose rows vary in size. In each chunk, row i has the
// values [offsets[i], offsets[i + 1]).
//
// The offsets are borrowed, and may be a file too large to read through, so each is checked as it
// is used.
class Offsets {
 public:
  using Chunk = OffsetArray;

  struct Found {
    int64_t chunk;
    Range values;
  };

  // `column` is for errors.
  Offsets(std::string column, std::vector<Chunk> chunks);

  const std::string& column() const { return column_; }
  bool mapped() const { return std::ranges::any_of(chunks_, &Chunk::mapped); }
  int64_t chunk_of(int64_t row) const { return only_ ? 0 : index_.find(row).chunk; }
  const Chunk& chunk(int64_t number) const { return chunks_[number]; }

  Found find(int64_t row) const {
    if (only_) [[likely]] {
      return {0, checked(*only_, {row, row + 1}, row)};
    }
    const auto [chunk, own] = index_.find(row);
    return {chunk, checked(chunks_[chunk], {own, own + 1}, row)};
  }

  int64_t size_of(int64_t row) const { return find(row).values.size(); }

  // Calls visit(find(row)) for each row. In the usual case the chunk is held in registers.
  template <class Visit>
  void for_each_row(std::span<const int64_t> rows, const Visit& visit) const {
    if (only_ && only_->form == Chunk::Form::int64) {
      const Chunk chunk = *only_;
      for (const int64_t row : rows) visit(Found{0, checked(chunk, {row, row + 1}, row)});
    } else {
      for (const int64_t row : rows) visit(find(row));
    }
  }

  // The values of a selection's first `entries`.
  int64_t total(const Selection& selection, int64_t entries) const;

  // Calls visit(chunk, values) for each chunk that has some of `rows`, unless its offsets are bad.
  template <class Visit>
  void for_each_chunk(Range rows, const Visit& visit) const {
    index_.for_each_chunk(rows, [&](int64_t number, Range own) {
      const Chunk& chunk = chunks_[number];
      const Range values{chunk[own.begin], chunk[own.end]};
      if (inside(values, chunk)) visit(number, values);
    });
  }

  // For a kernel that finds a row larger than it was when the batch was measured.
  [[noreturn]] void refuse_change(int64_t row) const;

  Offsets(const Offsets&) = delete;
  Offsets& operator=(const Offsets&) = delete;

 private:
  // Unsigned, so that a negative offset is a large one.
  static bool inside(Range values, const Chunk& chunk) {
    return static_cast<uint64_t>(values.begin) <= static_cast<uint64_t>(values.end) &&
           static_cast<uint64_t>(values.end) <= static_cast<uint64_t>(chunk.values);
  }

  Range checked(const Chunk& chunk, Range own, int64_t row) const {
    const Range values{chunk[own.begin], chunk[own.end]};
    if (!inside(values, chunk)) [[unlikely]] {
      refuse(row, values, chunk.values);
    }
    return values;
  }

  [[noreturn]] void refuse(int64_t row, Range values, int64_t count) const;

  std::string column_;
  std::vector<Chunk> chunks_;
  const Chunk* only_;  // if there is just one
  ChunkIndex index_;
};

}  // namespace batchloom
