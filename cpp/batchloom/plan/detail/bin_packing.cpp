#include "batchloom/plan/detail/bin_packing.h"

#include <map>

#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

constexpr int kBinsTried = 64;  // for one item, when its other dimensions keep it out of the best
constexpr uint64_t kTradeDistance = 8;
constexpr int kTradeRounds = 2;

enum Purpose { kEqualSizes, kTrades, kOrder };

template <class T, size_t kDimensions>
std::array<T, kDimensions> operator-(std::array<T, kDimensions> left,
                                     const std::array<T, kDimensions>& right) {
  for (size_t i = 0; i < kDimensions; ++i) left[i] -= right[i];
  return left;
}

template <class Size>
bool holds(const Size& room, const Size& size) {
  return std::ranges::equal(room, size, std::greater_equal{});
}

// The bins that may take more, by their room in the first dimension.
template <class Size>
class OpenBins {
 public:
  void add(int64_t bin, const Size& room) { by_room_[room[0]].push_back(position(bin)); }

  // Removes and returns the tightest that holds `size`.
  std::optional<int64_t> take(const Size& size, std::span<const Size> rooms) {
    int tries = kBinsTried;
    for (auto level = by_room_.lower_bound(size[0]); level != by_room_.end(); ++level) {
      std::vector<uint32_t>& bins = level->second;
      for (auto bin = bins.rbegin(); bin != bins.rend(); ++bin) {
        if (tries-- == 0) return std::nullopt;
        if (!holds(rooms[*bin], size)) continue;
        const int64_t found = std::exchange(*bin, bins.back());
        bins.pop_back();
        if (bins.empty()) by_room_.erase(level);
        return found;
      }
    }
    return std::nullopt;
  }

 private:
  std::map<int64_t, std::vector<uint32_t>> by_room_;
};

// For each position, the number of the run that it is in. `starts` has the end as well.
Positions run_numbers(const Positions& starts) {
  Positions numbers(starts.back());
  for (uint32_t run = 0; run + 1 < starts.size(); ++run) {
    std::fill(numbers.begin() + starts[run], numbers.begin() + starts[run + 1], run);
  }
  return numbers;
}

}  // namespace

template <class Size>
Positions Bins<Size>::ranks_in_turn(Turns turns) const {
  const int64_t items = std::ssize(item_of_rank_);
  Positions ranks(items);
  if (turns == Turns::largest_first) {
    auto next = ranks.begin();
    for (int64_t kind = std::ssize(sizes_) - 1; kind >= 0; --kind) {
      std::iota(next, next + ranks_of(kind).size(), kind_starts_[kind]);
      next += ranks_of(kind).size();
    }
    return ranks;
  }
  Positions rank_of_item(items);
  for (uint32_t rank = 0; rank < items; ++rank) rank_of_item[item_of_rank_[rank]] = rank;
  const Permutation order(items, Key(0));
  std::array<int64_t, 256> buffer;
  for (int64_t turn = 0; turn < items;) {
    note_turn("shuffling", turn + std::ssize(buffer) - 1, items);
    const auto some = std::span(buffer).first(std::min<int64_t>(std::ssize(buffer), items - turn));
    order.read(turn, some);
    for (const int64_t item : some) ranks[turn++] = rank_of_item[item];
  }
  return ranks;
}

template <class Size>
void Bins<Size>::pack(Turns turns) {
  Size smallest = capacity_;
  for (const Size& size : sizes_) {
    for (size_t i = 0; i < size.size(); ++i) smallest[i] = std::min(smallest[i], size[i]);
  }
  const Positions ranks = ranks_in_turn(turns);
  const int64_t items = std::ssize(ranks);
  // Turn by turn, so that the loop below reads and writes in order.
  Positions kind_then_bin(items);
  slot_of_rank_ = run_numbers(kind_starts_);
  for (int64_t turn = 0; turn < items; ++turn) kind_then_bin[turn] = slot_of_rank_[ranks[turn]];

  std::vector<Size> rooms;
  OpenBins<Size> open;
  bin_starts_ = {0};
  int64_t newest = -1;  // always tried, however many tighter bins turn an item away
  for (int64_t turn = 0; turn < items; ++turn) {
    note_turn("packing", turn, items);
    const Size& size = sizes_[kind_then_bin[turn]];
    const std::optional<int64_t> bin = open.take(size, rooms);
    if (!bin && (newest < 0 || !holds(rooms[newest], size))) {
      if (newest >= 0 && holds(rooms[newest], smallest)) open.add(newest, rooms[newest]);
      newest = count();
      rooms.push_back(capacity_);
      bin_starts_.push_back(0);
    }
    const int64_t chosen = bin.value_or(newest);
    kind_then_bin[turn] = position(chosen);
    ++bin_starts_[chosen + 1];
    rooms[chosen] = rooms[chosen] - size;
    if (bin && holds(rooms[chosen], smallest)) open.add(chosen, rooms[chosen]);
  }

  // Each count becomes its bin's start, and grows into the next bin's as the slots are given out.
  bin_starts_.shrink_to_fit();
  std::exclusive_scan(bin_starts_.begin(), bin_starts_.end(), bin_starts_.begin(), uint32_t{0});
  for (int64_t turn = 0; turn < items; ++turn) {
    allow_interrupt(turn);
    slot_of_rank_[ranks[turn]] = bin_starts_[kind_then_bin[turn] + 1]++;
  }
}

template <class Size>
Positions Bins<Size>::fill(std::optional<Key> key) const {
  Positions items = item_of_rank_;  // the one that takes each rank's slot
  if (key) {
    const Key equal_sizes = key->child(kEqualSizes);
    for (int64_t kind = 0; kind < std::ssize(sizes_); ++kind) {
      shuffle_run(items, ranks_of(kind), equal_sizes);
    }
    trade_near_sizes(items, key->child(kTrades));
  }
  Positions contents(items.size());
  for (int64_t rank = 0; rank < std::ssize(items); ++rank) {
    allow_interrupt(rank);
    contents[slot_of_rank_[rank]] = items[rank];
  }
  for (int64_t bin = 0; key && bin < count(); ++bin) {
    note_turn("filling", bin, count());
    shuffle(std::span(contents).subspan(bin_starts_[bin], slots(bin).size()),
            key->child(kOrder).child(bin));
  }
  return contents;
}

// Where few items have equal sizes, those of nearly equal size swap bins if the slack allows.
template <class Size>
void Bins<Size>::trade_near_sizes(Positions& items, Key key) const {
  const int64_t ranks = std::ssize(items);
  // The bins and their rooms are worked out anew, since to keep them would double the memory.
  Positions bins = slot_of_rank_;
  {
    const Positions bin_of_slot = run_numbers(bin_starts_);
    for (uint32_t& slot : bins) slot = bin_of_slot[slot];
  }
  Positions kinds = run_numbers(kind_starts_);
  LargeVector<Size> rooms(count(), capacity_);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    allow_interrupt(rank);
    rooms[bins[rank]] = rooms[bins[rank]] - sizes_[kinds[rank]];
  }

  for (int64_t turn = 0; turn < kTradeRounds * ranks; ++turn) {
    note_turn("trading places", turn, kTradeRounds * ranks);
    const int64_t one = turn % ranks;
    const int64_t other = one + 1 + static_cast<int64_t>(key.below(kTradeDistance, turn));
    if (other >= ranks || kinds[one] == kinds[other]) continue;
    const Size growth = sizes_[kinds[other]] - sizes_[kinds[one]];
    Size& one_room = rooms[bins[one]];
    Size& other_room = rooms[bins[other]];
    if (!holds(one_room, growth) || !holds(other_room, Size{} - growth)) continue;
    one_room = one_room - growth;
    other_room = other_room - (Size{} - growth);
    std::swap(items[one], items[other]);
    std::swap(kinds[one], kinds[other]);
  }
}

template class Bins<std::array<std::int32_t, 1>>;
template class Bins<std::array<int64_t, 3>>;

}  // namespace batchloom
