#include "batchloom/plan/detail/bin_packing.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "batchloom/core/argsort.h"

namespace batchloom {
namespace {

using Size = Bins::Size;

constexpr int kBinsTried = 64;  // for one item, when its other dimensions keep it out of the best
constexpr uint64_t kTradeDistance = 8;
constexpr int kTradeRounds = 2;

enum Purpose { kEqualSizes, kTrades, kOrder };

Size operator-(Size left, const Size& right) {
  for (size_t i = 0; i < left.size(); ++i) left[i] -= right[i];
  return left;
}

bool holds(const Size& room, const Size& size) {
  return room[0] >= size[0] && room[1] >= size[1] && room[2] >= size[2];
}

// The bins that may take more, by their room in the first dimension.
class OpenBins {
 public:
  void add(int64_t bin, const Size& room) { by_room_[room[0]].push_back(bin); }

  // Removes and returns the tightest that holds `size`.
  std::optional<int64_t> take(const Size& size, std::span<const Size> rooms) {
    int tries = kBinsTried;
    for (auto level = by_room_.lower_bound(size[0]); level != by_room_.end(); ++level) {
      std::vector<int64_t>& bins = level->second;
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
  std::map<int64_t, std::vector<int64_t>> by_room_;
};

// By the first dimension, and then by the second.
Indices sort_by_size(std::span<const Size> sizes) {
  Indices keys(sizes.size());
  for (size_t item = 0; item < sizes.size(); ++item) keys[item] = sizes[item][1];
  const Indices by_second = argsort(keys);
  for (size_t rank = 0; rank < sizes.size(); ++rank) keys[rank] = sizes[by_second[rank]][0];
  Indices order = argsort(std::move(keys));
  for (int64_t& item : order) item = by_second[item];
  return order;
}

}  // namespace

Bins::Bins(std::span<const Size> sizes, Size capacity, std::span<const int64_t> order)
    : bin_starts_(1), by_size_(sort_by_size(sizes)) {
  Size smallest = capacity;
  for (const Size& size : sizes) {
    for (size_t i = 0; i < size.size(); ++i) smallest[i] = std::min(smallest[i], size[i]);
  }
  Indices bin_of(sizes.size());
  Indices place_in_bin(sizes.size());
  OpenBins open;
  int64_t newest = -1;  // always tried, however many tighter bins turn an item away
  for (int64_t turn = 0; const int64_t item : order) {
    allow_interrupt(turn++);
    std::optional<int64_t> bin = open.take(sizes[item], room_);
    if (!bin && (newest < 0 || !holds(room_[newest], sizes[item]))) {
      if (newest >= 0 && holds(room_[newest], smallest)) open.add(newest, room_[newest]);
      newest = count();
      room_.push_back(capacity);
      bin_starts_.push_back(0);
    }
    const int64_t chosen = bin_of[item] = bin.value_or(newest);
    place_in_bin[item] = bin_starts_[chosen + 1]++;
    room_[chosen] = room_[chosen] - sizes[item];
    if (bin && holds(room_[chosen], smallest)) open.add(chosen, room_[chosen]);
  }
  std::inclusive_scan(bin_starts_.begin(), bin_starts_.end(), bin_starts_.begin());
  for (const int64_t item : by_size_) {
    sizes_.push_back(sizes[item]);
    bin_of_rank_.push_back(bin_of[item]);
    slot_of_rank_.push_back(bin_starts_[bin_of[item]] + place_in_bin[item]);
  }
}

Indices Bins::fill(std::optional<Key> key) const {
  Indices ranks(by_size_.size());  // whose item takes each rank's slot
  std::iota(ranks.begin(), ranks.end(), 0);
  if (key) {
    shuffle_equal_sizes(ranks, [&](int64_t rank) { return sizes_[rank]; }, key->child(kEqualSizes));
    trade_near_sizes(ranks, key->child(kTrades));
  }
  Indices items(ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) items[slot_of_rank_[i]] = by_size_[ranks[i]];
  for (int64_t bin = 0; key && bin < count(); ++bin) {
    shuffle(std::span(items).subspan(bin_starts_[bin], slots(bin).size()),
            key->child(kOrder).child(bin));
  }
  return items;
}

// Where few items have equal sizes, those of nearly equal size swap bins if the slack allows.
void Bins::trade_near_sizes(Indices& ranks, Key key) const {
  std::vector<Size> room = room_;
  const int64_t count = std::ssize(ranks);
  for (int64_t turn = 0; turn < kTradeRounds * count; ++turn) {
    allow_interrupt(turn);
    const int64_t one = turn % count;
    const int64_t other = one + 1 + static_cast<int64_t>(key.below(kTradeDistance, turn));
    if (other >= count || sizes_[ranks[one]] == sizes_[ranks[other]]) continue;
    const Size growth = sizes_[ranks[other]] - sizes_[ranks[one]];
    Size& one_room = room[bin_of_rank_[one]];
    Size& other_room = room[bin_of_rank_[other]];
    if (!holds(one_room, growth) || !holds(other_room, Size{} - growth)) continue;
    one_room = one_room - growth;
    other_room = other_room - (Size{} - growth);
    std::swap(ranks[one], ranks[other]);
  }
}

}  // namespace batchloom
