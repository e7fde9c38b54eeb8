#include "batchloom/order/quotas.h"

#include <algorithm>

namespace batchloom {
namespace {

enum Purpose { kRounding, kShuffling };

int64_t middle_of(Range parts) { return parts.begin + parts.size() / 2; }

}  // namespace

Quotas::Quotas(std::span<const double> weights, int64_t turns_per_epoch)
    : turns_per_epoch_(turns_per_epoch), parts_(std::ssize(weights)), ratios_(weights.size()) {
  const double heaviest = weights.empty() ? 0 : std::ranges::max(weights);
  if (heaviest == 0) return;
  std::vector<double> scaled;  // so that sums cannot overflow
  for (const double weight : weights) scaled.push_back(weight / heaviest);
  fit_ratios(scaled, {0, parts_});
}

// Returns the total weight of `parts`.
double Quotas::fit_ratios(std::span<const double> weights, Range parts) {
  if (parts.size() == 1) return weights[parts.begin];
  const int64_t middle = middle_of(parts);
  const double left = fit_ratios(weights, {parts.begin, middle});
  const double total = left + fit_ratios(weights, {middle, parts.end});
  if (total > 0) ratios_[middle] = static_cast<uint64_t>(left / total * 0x1p63);
  return total;
}

// Of the first `turns` that reach a halving, how many go left. The seed decides how it rounds.
int64_t Quotas::left_turns(Key key, int64_t middle, int64_t turns) const {
  const uint64_t rounding = key.child(kRounding).word(middle) >> 1;
  return static_cast<int64_t>((static_cast<uint128_t>(turns) * ratios_[middle] + rounding) >> 63);
}

void Quotas::deal(Key key, Range parts, Range turns, Window& window) const {
  if (turns.size() == 0) return;
  if (parts.size() == 1) {
    window.shares[window.share_count++] = {parts.begin, turns};
    return;
  }
  const int64_t middle = middle_of(parts);
  const Range left{left_turns(key, middle, turns.begin), left_turns(key, middle, turns.end)};
  deal(key, {parts.begin, middle}, left, window);
  deal(key, {middle, parts.end}, {turns.begin - left.begin, turns.end - left.end}, window);
}

Quotas::Window Quotas::window(Key key, int64_t epoch, int64_t position) const {
  Window window;
  const int64_t begin = position - position % kWindow;
  const int64_t size = std::min(kWindow, turns_per_epoch_ - begin);
  const int64_t first_turn = epoch * turns_per_epoch_ + begin;
  window.positions = {begin, begin + size};
  deal(key, {0, parts_}, {first_turn, first_turn + size}, window);

  std::uint8_t* next = window.share_at.data();
  for (std::uint8_t share = 0; share < window.share_count; ++share) {
    next = std::fill_n(next, window.shares[share].turns.size(), share);
  }
  shuffle(std::span(window.share_at.data(), next), key.child(kShuffling).child(first_turn));
  return window;
}

int64_t Quotas::part_at(Key key, int64_t epoch, int64_t position) const {
  const Window around = window(key, epoch, position);
  return around.shares[around.share_at[position - around.positions.begin]].part;
}

int64_t Quotas::turns_before(Key key, int64_t epoch, int64_t position, int64_t part) const {
  const int64_t into_window = position % kWindow;
  int64_t turns = epoch * turns_per_epoch_ + position - into_window;
  for (Range parts{0, parts_}; parts.size() > 1;) {
    const int64_t middle = middle_of(parts);
    const int64_t left = left_turns(key, middle, turns);
    turns = part < middle ? left : turns - left;
    (part < middle ? parts.end : parts.begin) = middle;
  }
  const Window around = window(key, epoch, position);
  for (int64_t i = 0; i < into_window; ++i) turns += around.shares[around.share_at[i]].part == part;
  return turns;
}

}  // namespace batchloom
