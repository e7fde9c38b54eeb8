#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

struct LengthCount {
  int64_t length;
  int64_t count;
};

// The upper bounds of at most `buckets` buckets that give the exact minimum of padding when each
// sequence is padded to its bound. The histogram's lengths rise and its counts are positive.
std::vector<int64_t> fit_boundaries(std::span<const LengthCount> histogram, int64_t buckets);

// Finds the first of some rising boundaries, which it borrows, that a length does not exceed. Short
// lengths, which are nearly all, are looked up in a table.
class BoundarySearch {
 public:
  explicit BoundarySearch(std::span<const int64_t> boundaries)
      : boundaries_(boundaries),
        table_(boundaries.empty() ? 0 : std::min(boundaries.back(), kLongestInTable) + 1) {
    for (int64_t length = 0, found = 0; length < std::ssize(table_); ++length) {
      found += boundaries[found] < length;
      table_[length] = found;
    }
  }

  int64_t operator()(int64_t length) const {
    if (length < std::ssize(table_)) return table_[length];
    return std::ranges::lower_bound(boundaries_, length) - boundaries_.begin();
  }

 private:
  static constexpr int64_t kLongestInTable = 1 << 16;

  std::span<const int64_t> boundaries_;
  std::vector<int64_t> table_;
};

}  // namespace batchloom
