#pragma once

#include "batchloom/core/memory.h"
#include "batchloom/plan/detail/bucket_boundaries.h"

namespace batchloom {

// Counts lengths. Short ones, which are nearly all, go into a table; the rest are sorted.
class Histogram {
 public:
  void add(int64_t length) {
    if (length >= kTableLimit) return long_ones_.push_back(length);
    if (length >= std::ssize(table_)) table_.resize(length + 1);
    ++table_[length];
  }

  // The counts by rising length, after rounding each up to a positive multiple of `multiple`.
  std::vector<LengthCount> counts(int64_t multiple) const;

 private:
  static constexpr int64_t kTableLimit = 1 << 20;

  std::vector<int64_t> table_;
  Indices long_ones_;
};

}  // namespace batchloom
