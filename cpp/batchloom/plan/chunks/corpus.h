#pragma once

#include <span>
#include <string>
#include <vector>

#include "batchloom/core/offset_array.h"

namespace batchloom {

// Some consecutive sequences of a column, as one run of frames in their stored order. It reads the
// column's own offsets, and holds nothing for a row.
class Corpus {
 public:
  // `rows` of the column, whose chunks have these offsets. `column` is for errors.
  Corpus(std::string column, std::span<const OffsetArray> chunks, Range rows, int64_t block);

  int64_t first_row() const { return first_row_; }  // in the column; all other rows count from it
  int64_t rows() const { return rows_; }
  int64_t frames() const { return frames_; }
  // Runs of rows that stay together.
  int64_t blocks() const { return blocks_; }
  Range rows_of(int64_t block) const {
    const int64_t first = block * block_;
    return {first, rows_ - first < block_ ? rows_ : first + block_};
  }

  // Its offsets, as one of `Sources`. Where a line begins depends on all of them.
  const std::byte* source() const {
    return chunks_.size() == 1 ? chunks_.front().offsets.offsets : nullptr;
  }

  // A digest of the lengths of the blocks, which are all that decides where lines are cut.
  uint64_t digest() const { return digest_; }

  // Throws if the offsets are damaged.
  Range frames_of(Range rows) const {
    const Range found{start_of(rows.begin), start_of(rows.end)};
    if (found.begin < 0 || found.end < found.begin || found.end > frames_) [[unlikely]] {
      refuse(rows);
    }
    return found;
  }

  // The last of these rows that starts at or before `frame`.
  int64_t row_at(Range rows, int64_t frame) const;

  void prefetch(int64_t row) const {
    const Chunk& chunk = chunk_of(row);
    chunk.offsets.prefetch(row + chunk.row_lead);
  }

  // The frames in each block from `first` on, for as many as fit in `buffer` and exist. Throws if
  // the offsets are damaged.
  std::span<int64_t> sizes_from(int64_t first, std::span<int64_t> buffer) const;

  // The most sequences that `length` frames touch, in any order and with so many copies of each.
  int64_t most_sequences(int64_t length, int64_t copies) const;

  [[noreturn]] void refuse(Range rows) const;

 private:
  struct Chunk {
    int64_t first_row;
    OffsetArray offsets;
    int64_t row_lead;    // what its own row numbers are ahead of the corpus's
    int64_t frame_lead;  // and its own frame numbers

    // Negative if the offset is outside the values.
    int64_t start_of(int64_t row) const {
      const int64_t offset = offsets[row + row_lead];
      const bool inside = static_cast<uint64_t>(offset) <= static_cast<uint64_t>(offsets.values);
      return inside ? offset - frame_lead : -1;
    }
  };

  // Without branches, which shuffled rows would mispredict.
  const Chunk& chunk_of(int64_t row) const {
    const Chunk* chunk = chunks_.data();
    for (size_t span = chunks_.size(); span > 1; span -= span / 2) {
      chunk += chunk[span / 2].first_row <= row ? span / 2 : 0;
    }
    return *chunk;
  }

  int64_t start_of(int64_t row) const { return chunk_of(row).start_of(row); }

  std::string column_;
  std::vector<Chunk> chunks_;  // those that have rows
  int64_t first_row_;
  int64_t rows_;
  int64_t block_;
  int64_t blocks_;
  int64_t frames_ = 0;
  uint64_t digest_ = 0;
};

}  // namespace batchloom
