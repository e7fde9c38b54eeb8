#pragma once

#include <array>
#include <optional>

#include "batchloom/core/memory.h"
#include "batchloom/core/random.h"

namespace batchloom {

// Packs items into bins with several limits at once, and refills the same number of bins with other
// companions for each epoch.
class Bins {
 public:
  // A size, or the room for one, in each dimension. The first is the one to fill tightly.
  using Size = std::array<int64_t, 3>;

  // Best fit, taking the items in this order. Each fits into an empty bin.
  Bins(std::span<const Size> sizes, Size capacity, std::span<const int64_t> order);

  int64_t count() const { return std::ssize(bin_starts_) - 1; }

  // Where a bin's items lie in what `fill` returns.
  Range slots(int64_t bin) const { return {bin_starts_[bin], bin_starts_[bin + 1]}; }

  // All items, bin after bin. Without a key they lie as first packed.
  Indices fill(std::optional<Key> key) const;

 private:
  void trade_near_sizes(Indices& ranks, Key key) const;

  std::vector<Size> room_;  // left in each bin
  Indices bin_starts_;
  // The items by rising size, with their sizes and the bin and slot in which each was first packed.
  Indices by_size_;
  std::vector<Size> sizes_;
  Indices bin_of_rank_;
  Indices slot_of_rank_;
};

}  // namespace batchloom
