#pragma once

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "batchloom/core/permutation.h"

namespace batchloom {

// For each of several parts that lie end to end, one pass over its rows after another, without end.
class PartQueues {
 public:
  PartQueues(std::span<const int64_t> part_sizes, bool shuffle)
      : starts_(part_sizes.size() + 1), shuffle_(shuffle) {
    std::inclusive_scan(part_sizes.begin(), part_sizes.end(), starts_.begin() + 1);
  }

  Range rows(int64_t part) const { return {starts_[part], starts_[part + 1]}; }

  // Writes rows of the whole concatenation. The part must not be empty.
  void read(Key key, int64_t part, int64_t first, std::span<int64_t> out) const {
    const int64_t size = rows(part).size();
    while (!out.empty()) {
      const int64_t position = first % size;
      const auto taken = out.first(std::min<int64_t>(std::ssize(out), size - position));
      if (shuffle_) {
        Permutation(size, key.child(part).child(first / size)).read(position, taken);
      } else {
        std::iota(taken.begin(), taken.end(), position);
      }
      for (int64_t& row : taken) row += starts_[part];
      first += std::ssize(taken);
      out = out.subspan(taken.size());
    }
  }

 private:
  std::vector<int64_t> starts_;
  bool shuffle_;
};

// Throws unless all draws from queues, up to the end of `epoch`, can be numbered.
inline void require_countable(int64_t epoch, int64_t draws_per_epoch) {
  if (draws_per_epoch > 0 && epoch >= INT64_MAX / draws_per_epoch) {
    throw std::invalid_argument("epoch " + std::to_string(epoch) + " of a plan that draws " +
                                std::to_string(draws_per_epoch) +
                                " rows an epoch is past 2^63 rows in all");
  }
}

// The keys of a plan that mixes. They are the same in every epoch, since its queues run on.
struct MixKeys {
  Key queues;
  Key turns;
  Key other;  // for whatever else the plan draws

  // Without `shuffle`, the parts take the same turns under any seed.
  MixKeys(Key seed, bool shuffle)
      : queues(seed.child(0)), turns((shuffle ? seed : Key(0)).child(1)), other(seed.child(2)) {}
};

}  // namespace batchloom
