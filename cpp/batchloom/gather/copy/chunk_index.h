#pragma once

#include <algorithm>
#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Finds a row of a column in the chunks that lie end to end in it.
class ChunkIndex {
 public:
  struct Found {
    int64_t chunk;
    int64_t row;
  };

  void append(int64_t rows) {
    starts_.push_back(total_);
    total_ += rows;
    const int64_t last = std::ssize(starts_) - 1;
    while ((total_ >> shift_) >= kBlocksPerChunk * std::ssize(starts_)) join_blocks();
    if (!first_chunks_.empty()) span_ = std::max(span_, last - first_chunks_.back() + 1);
    if (total_ > 0) first_chunks_.resize(((total_ - 1) >> shift_) + 1, last);
  }

  // A binary search without branches, which shuffled rows would mispredict, among the chunks of
  // the row's block. Where chunks are of about one size, that is a single step.
  Found find(int64_t row) const {
    int64_t chunk = std::min(first_chunks_[row >> shift_], std::ssize(starts_) - span_);
    for (int64_t span = span_; span > 1; span -= span / 2) {
      chunk += starts_[chunk + span / 2] <= row ? span / 2 : 0;
    }
    return {chunk, row - starts_[chunk]};
  }

  // Calls visit(chunk, its rows) for each chunk that has some of `rows`.
  template <class Visit>
  void for_each_chunk(Range rows, const Visit& visit) const {
    for (int64_t next = rows.begin; next < rows.end;) {
      const auto [chunk, row] = find(next);
      const int64_t end =
          std::min(rows.end, chunk + 1 < std::ssize(starts_) ? starts_[chunk + 1] : total_);
      visit(chunk, Range{row, row + end - next});
      next = end;
    }
  }

 private:
  static constexpr int64_t kBlocksPerChunk = 4;  // at most

  // Doubles the size of a block.
  void join_blocks() {
    ++shift_;
    const int64_t blocks = divide_up(std::ssize(first_chunks_), 2);
    for (int64_t i = 1; i < blocks; ++i) {
      first_chunks_[i] = first_chunks_[2 * i];
      span_ = std::max(span_, first_chunks_[i] - first_chunks_[i - 1] + 1);
    }
    first_chunks_.resize(blocks);
  }

  std::vector<int64_t> starts_;
  int64_t total_ = 0;
  std::vector<int64_t> first_chunks_;  // of each block of 2^shift_ rows
  int shift_ = 0;
  int64_t span_ = 1;  // no block has more chunks
};

}  // namespace batchloom
