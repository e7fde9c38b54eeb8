#pragma once

#include <array>
#include <optional>

#include "batchloom/plan/detail/positions.h"

namespace batchloom {

// Packs items into bins with one limit or several, and refills the same number of bins with other
// companions for each epoch. It holds 8 bytes an item, and an epoch's contents take 4 more.
//
// `Size` is an array: a size, or the room for one, in each dimension. The first is the one to fill
// tightly, and items may differ only in the first two.
template <class Size>
class Bins {
 public:
  enum class Turns { largest_first, shuffled };

  // Best fit, taking the items in those turns. Each fits into an empty bin.
  template <class SizeOf>
  Bins(int64_t items, const SizeOf& size_of, Size capacity, Turns turns);

  int64_t count() const { return std::ssize(bin_starts_) - 1; }

  // Where a bin's items lie in what `fill` returns.
  Range slots(int64_t bin) const { return {bin_starts_[bin], bin_starts_[bin + 1]}; }

  // All items, bin after bin. Without a key they lie as first packed.
  Positions fill(std::optional<Key> key) const;

 private:
  // Items are ranked by rising size. Those of one size form a kind.
  Range ranks_of(int64_t kind) const { return {kind_starts_[kind], kind_starts_[kind + 1]}; }
  Positions ranks_in_turn(Turns turns) const;
  void pack(Turns turns);
  void trade_near_sizes(Positions& items, Key key) const;

  Size capacity_;
  LargeVector<Size> sizes_;  // of each kind
  Positions kind_starts_;
  Positions bin_starts_;
  Positions item_of_rank_;
  Positions slot_of_rank_;  // in which it was first packed
};

using LineBins = Bins<std::array<std::int32_t, 1>>;
using GraphBins = Bins<std::array<int64_t, 3>>;

template <class Size>
template <class SizeOf>
Bins<Size>::Bins(int64_t items, const SizeOf& size_of, Size capacity, Turns turns)
    : capacity_(capacity), item_of_rank_(first_positions(items)) {
  for (size_t dimension = std::min<size_t>(capacity.size(), 2); dimension-- > 0;) {
    const auto key_of = [&](uint32_t item) -> int64_t { return size_of(item)[dimension]; };
    int64_t largest = 0;
    for (uint32_t item = 0; item < items; ++item) largest = std::max(largest, key_of(item));
    sort_by(item_of_rank_, largest, key_of);
  }
  for (int64_t rank = 0; rank < items; ++rank) {
    note_turn("sorting", rank, items);
    const Size size = size_of(item_of_rank_[rank]);
    if (rank > 0 &&
        std::ranges::equal(size, sizes_.back(), [](auto a, auto b) { return a == b; })) {
      continue;
    }
    sizes_.push_back(size);
    kind_starts_.push_back(position(rank));
  }
  kind_starts_.push_back(position(items));
  sizes_.shrink_to_fit();
  pack(turns);
}

}  // namespace batchloom
