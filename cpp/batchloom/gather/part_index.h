#pragma once

#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Finds a row of a concatenation in its parts.
class PartIndex {
 public:
  struct Place {
    int64_t part;
    int64_t row;
  };

  void append(int64_t rows) {
    starts_.push_back(total_);
    total_ += rows;
  }

  // A binary search without branches, which shuffled rows would mispredict.
  Place find(int64_t row) const {
    int64_t part = 0;
    for (int64_t span = std::ssize(starts_); span > 1; span -= span / 2) {
      part += starts_[part + span / 2] <= row ? span / 2 : 0;
    }
    return {part, row - starts_[part]};
  }

 private:
  std::vector<int64_t> starts_;
  int64_t total_ = 0;
};

}  // namespace batchloom
