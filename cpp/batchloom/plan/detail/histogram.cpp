#include "batchloom/plan/detail/histogram.h"

#include <algorithm>

#include "batchloom/core/argsort.h"

namespace batchloom {

std::vector<LengthCount> Histogram::counts(int64_t multiple) const {
  std::vector<LengthCount> counts;
  const auto append = [&](int64_t length, int64_t count) {
    length = round_up(std::max<int64_t>(length, 1), multiple);
    if (counts.empty() || counts.back().length != length) counts.push_back({length, 0});
    counts.back().count += count;
  };
  for (int64_t length = 0; length < std::ssize(table_); ++length) {
    if (table_[length] > 0) append(length, table_[length]);
  }
  for (const int64_t position : argsort(long_ones_)) append(long_ones_[position], 1);
  return counts;
}

}  // namespace batchloom
