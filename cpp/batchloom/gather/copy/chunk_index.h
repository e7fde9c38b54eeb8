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
  }

  // A binary search without branches, which shuffled rows would mispredict.
  Found find(int64_t row) const {
    int64_t chunk = 0;
    for (int64_t span = std::ssize(starts_); span > 1; span -= span / 2) {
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
  std::vector<int64_t> starts_;
  int64_t total_ = 0;
};

}  // namespace batchloom
