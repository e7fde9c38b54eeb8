#include "batchloom/order/mixer.h"

#include <cmath>

namespace batchloom {
namespace {

enum Purpose { kHalvings, kShuffling };

constexpr double kAlmostOne = 1 - 0x1p-40;  // so that a rounding error cannot double a round
constexpr double kMostTurnsForRareParts = 0x1p40;

int64_t middle_of(Range parts) { return parts.begin + parts.size() / 2; }

}  // namespace

Mixer::Mixer(std::span<const double> weights, int64_t turns_per_epoch, Spread spread,
             int64_t turns_at_once)
    : turns_per_epoch_(turns_per_epoch),
      turns_at_once_(spread == Spread::regular ? kLargestHand : turns_at_once),
      parts_(std::ssize(weights)),
      spread_(spread),
      ratios_(weights.size()),
      scatters_(weights.size()) {
  const double heaviest = weights.empty() ? 0 : std::ranges::max(weights);
  if (heaviest == 0) return;
  std::vector<double> scaled;  // so that sums cannot overflow
  for (const double weight : weights) scaled.push_back(weight / heaviest);
  double rarest = INFINITY;
  const double total = fit_ratios(scaled, {0, parts_}, rarest).weight;
  if (spread == Spread::regular || turns_per_epoch == 0) return;
  // Rare parts can meet only in a round that has a turn for each of them.
  const double turns = std::min(total / rarest * kAlmostOne, kMostTurnsForRareParts);
  const int64_t drawn_parts = parts_ - std::ranges::count(weights, 0.0);
  epochs_per_round_ =
      divide_up(std::max(drawn_parts, static_cast<int64_t>(std::ceil(turns))), turns_per_epoch);
}

// Lowers `rarest` to the mean weight of the parts on the rarer side of each halving that scatters.
Mixer::Side Mixer::fit_ratios(std::span<const double> weights, Range parts, double& rarest) {
  if (parts.size() == 1) return {weights[parts.begin], weights[parts.begin] > 0};
  const int64_t middle = middle_of(parts);
  const Side left = fit_ratios(weights, {parts.begin, middle}, rarest);
  const Side right = fit_ratios(weights, {middle, parts.end}, rarest);
  const double total = left.weight + right.weight;
  if (total > 0) ratios_[middle] = static_cast<uint64_t>(left.weight / total * 0x1p63);
  // A part that has the rarer side to itself meets all others anyway, and is better evenly spread.
  const Side& rarer = left.weight < right.weight ? left : right;
  scatters_[middle] = spread_ == Spread::scattered && rarer.drawn_parts > 1 &&
                      Halving{ratios_[middle], 0}.keeps_apart();
  if (scatters_[middle]) {
    rarest = std::min(rarest, rarer.weight / static_cast<double>(rarer.drawn_parts));
  }
  return {total, left.drawn_parts + right.drawn_parts};
}

Mixer::Turns Mixer::turns_at(int64_t epoch, Range positions) const {
  const int64_t first = epoch * turns_per_epoch_;
  const int64_t round = first - epoch % epochs_per_round_ * turns_per_epoch_;
  return {{first + positions.begin, first + positions.end},
          {round, round + std::min(epochs_per_round_ * turns_per_epoch_, INT64_MAX - round)}};
}

// Divides turns into the left side's and the right side's.
std::array<Mixer::Turns, 2> Mixer::halve(Key key, int64_t middle, const Turns& whole) const {
  const Halving halving{ratios_[middle], key.word(middle)};
  const auto [turns, round] = whole;
  const auto regular = [&](Range all) {
    return Range{halving.regular(all.begin), halving.regular(all.end)};
  };
  const auto rest = [](Range all, Range left) {
    return Range{all.begin - left.begin, all.end - left.end};
  };
  const auto random = [&](int64_t turn) {
    return scatters_[middle] ? halving.scattered(whole.round, turn)
                             : halving.spaced(whole.round, turn);
  };
  const Range left =
      spread_ == Spread::regular ? regular(turns) : Range{random(turns.begin), random(turns.end)};
  const Range left_round = spread_ == Spread::regular ? Range{} : regular(round);
  return {{{left, left_round}, {rest(turns, left), rest(round, left_round)}}};
}

void Mixer::deal(Key key, Range parts, const Turns& whole, Hand& hand) const {
  if (parts.size() == 1) {
    hand.shares[hand.share_count++] = {parts.begin, whole.turns.begin, whole.turns.size()};
    return;
  }
  const int64_t middle = middle_of(parts);
  const auto [left, right] = halve(key, middle, whole);
  if (left.turns.size() > 0) deal(key, {parts.begin, middle}, left, hand);
  if (right.turns.size() > 0) deal(key, {middle, parts.end}, right, hand);
}

Mixer::Hand Mixer::hand_at(Key key, int64_t epoch, int64_t position) const {
  Hand hand;
  const int64_t begin = hand_begin(position);
  hand.positions = {begin, begin + std::min({kLargestHand, turns_at_once_ - begin % turns_at_once_,
                                             turns_per_epoch_ - begin})};
  const Turns all = turns_at(epoch, hand.positions);
  deal(key.child(kHalvings), {0, parts_}, all, hand);

  std::uint8_t* next = hand.share_at.data();
  for (int64_t share = 0; share < hand.share_count; ++share) {
    next = std::fill_n(next, hand.shares[share].turns, static_cast<std::uint8_t>(share));
  }
  shuffle(std::span(hand.share_at.data(), next), key.child(kShuffling).child(all.turns.begin));
  return hand;
}

Mixer::Turn Mixer::turn_at(Key key, int64_t epoch, int64_t position) const {
  const Hand hand = hand_at(key, epoch, position);
  const auto at = hand.share_at.begin() + (position - hand.positions.begin);
  const Share& share = hand.shares[*at];
  return {share.part, share.first_turn + std::count(hand.share_at.begin(), at, *at)};
}

int64_t Mixer::turns_before(Key key, int64_t epoch, int64_t position, int64_t part) const {
  const int64_t into_hand = position - hand_begin(position);
  Turns own = turns_at(epoch, {position - into_hand, position - into_hand});
  for (Range parts{0, parts_}; parts.size() > 1;) {
    const int64_t middle = middle_of(parts);
    own = halve(key.child(kHalvings), middle, own)[part >= middle];
    (part < middle ? parts.end : parts.begin) = middle;
  }
  int64_t turns = own.turns.begin;
  if (into_hand == 0) return turns;
  const Hand hand = hand_at(key, epoch, position);
  for (int64_t i = 0; i < into_hand; ++i) turns += hand.shares[hand.share_at[i]].part == part;
  return turns;
}

int64_t Mixer::most_turns(int64_t part) const {
  int64_t turns = epochs_per_round_ * turns_per_epoch_;
  for (Range parts{0, parts_}; parts.size() > 1;) {
    const int64_t middle = middle_of(parts);
    turns = Halving{ratios_[middle], 0}.most_of(turns, part < middle);
    (part < middle ? parts.end : parts.begin) = middle;
  }
  return std::min(turns, turns_per_epoch_);
}

}  // namespace batchloom
