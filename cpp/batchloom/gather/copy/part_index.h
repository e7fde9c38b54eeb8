#pragma once

#include <algorithm>
#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Finds a row of a concatenation in its parts.
class PartIndex {
 public:
  struct Found {
    int64_t part;
    int64_t row;
  };

  void append(int64_t rows) {
    starts_.push_back(total_);
    total_ += rows;
  }

  // A binary search without branches, which shuffled rows would mispredict.
  Found find(int64_t row) const {
    int64_t part = 0;
    for (int64_t span = std::ssize(starts_); span > 1; span -= span / 2) {
      part += starts_[part + span / 2] <= row ? span / 2 : 0;
    }
    return {part, row - starts_[part]};
  }

  // Calls visit(part, its rows) for each part that has some of `rows`.
  template <class Visit>
  void for_each_part(Range rows, const Visit& visit) const {
    for (int64_t next = rows.begin; next < rows.end;) {
      const auto [part, row] = find(next);
      const int64_t end =
          std::min(rows.end, part + 1 < std::ssize(starts_) ? starts_[part + 1] : total_);
      visit(part, Range{row, row + end - next});
      next = end;
    }
  }

 private:
  std::vector<int64_t> starts_;
  int64_t total_ = 0;
};

}  // namespace batchloom
