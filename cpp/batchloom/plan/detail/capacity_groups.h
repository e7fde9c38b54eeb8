// Where a second budget allows some rows of a bucket fewer companions than others, they get groups
// of their own, so that one long transcript does not shrink every batch of its bucket.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Rows of which any may share a batch.
struct CapacityGroup {
  Range members;
  int64_t rows_per_batch;

  int64_t batches() const { return divide_up(members.size(), rows_per_batch); }
};

enum class Grouping {
  tight,  // the fewest batches, though a group may be one batch, which then never changes
  wide,   // each group has enough rows to make other batches each epoch
};

// `capacities` rise, and give the largest batch that each of `members` may be in.
inline std::vector<CapacityGroup> group_by_capacity(std::span<const int64_t> capacities,
                                                    Range members, Grouping grouping) {
  constexpr int64_t kFewestRows = 12;  // two batches of two or three rows often recur by chance
  std::vector<CapacityGroup> groups;
  for (int64_t begin = 0, end = 0; begin < members.size(); begin = end) {
    const int64_t size = capacities[begin];
    const int64_t alike = std::ranges::upper_bound(capacities, size) - capacities.begin() - begin;
    const bool widen = grouping == Grouping::wide && size > 1;
    end = begin + round_up(widen ? std::max({alike, 2 * size, kFewestRows}) : alike, size);
    // The rest joins this group rather than make a tiny batch, or one that would be alone.
    const int64_t rest = members.size() - end;
    if (rest <= size || (widen && rest <= std::min(capacities[end], 4 * size)))
      end = members.size();
    groups.push_back({{members.begin + begin, members.begin + end}, size});
  }
  return groups;
}

}  // namespace batchloom
