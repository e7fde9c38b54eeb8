#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "batchloom/order/halving.h"

namespace batchloom {

// Gives an endless run of turns to parts in proportion to their weights, such that the number of
// turns a part has had by any point is known without replaying them. That is what lets a mixture's
// queues run on across epochs and still resume in constant time.
//
// The parts are halved again and again, and each halving divides the turns that reach it in a fixed
// ratio. An epoch is dealt in hands of up to 64 turns, and each hand is shuffled.
class Mixer {
 public:
  static constexpr int64_t kLargestHand = 64;

  enum class Spread {
    // Evenly spaced turns. A part is never off its share by more than one turn a halving, but parts
    // that are missing from most hands come in a fixed pattern, so some of them never meet.
    regular,
    // Turns in a random order, with each part a few off at worst. At the end of an epoch, or of as
    // many as give each part one turn, the counts are those of `regular`. The turns of rare parts
    // that share a side of a halving never come close together.
    spaced,
    // Turns as with `spaced`, but any two parts meet as often as chance has it.
    scattered,
  };

  struct Turn {
    int64_t part;
    int64_t number;
  };

  // Weights are finite and not negative, and one is positive unless there are no turns. The caller
  // takes `turns_at_once`, and scattered hands end where those do, so that none is dealt in vain.
  Mixer(std::span<const double> weights, int64_t turns_per_epoch, Spread spread,
        int64_t turns_at_once);

  // Fills `out` for the positions first, first + 1, ... of an epoch. `read(part, turn, values)`
  // writes what a part gives in its turns turn, turn + 1, ..., numbered from its first ever.
  template <class Read>
  void draw(Key key, int64_t epoch, int64_t first, std::span<int64_t> out, const Read& read) const;

  // Whose turn `position` is, and how many that part had before.
  Turn turn_at(Key key, int64_t epoch, int64_t position) const;

  // How many turns `part` had before `position`, which may be the epoch's end.
  int64_t turns_before(Key key, int64_t epoch, int64_t position, int64_t part) const;

  // A bound on the turns of `part` in any one epoch.
  int64_t most_turns(int64_t part) const;

 private:
  struct Share {
    int64_t part;
    int64_t first_turn;
    int64_t turns;
  };

  struct Hand {
    Range positions;  // within the epoch
    int64_t share_count = 0;
    std::array<Share, kLargestHand> shares;
    std::array<std::uint8_t, kLargestHand> share_at;  // for each position, an index into `shares`
  };

  // Consecutive turns, numbered among those that reach one side of a halving.
  struct Turns {
    Range turns;
    Range round;  // the turns around them at whose ends both spreads agree
  };

  // The parts on one side of a halving.
  struct Side {
    double weight;
    int64_t drawn_parts;
  };

  Side fit_ratios(std::span<const double> weights, Range parts, double& rarest);
  Turns turns_at(int64_t epoch, Range positions) const;
  std::array<Turns, 2> halve(Key key, int64_t middle, const Turns& whole) const;
  void deal(Key key, Range parts, const Turns& whole, Hand& hand) const;
  int64_t hand_begin(int64_t position) const {
    return position - position % turns_at_once_ % kLargestHand;
  }
  Hand hand_at(Key key, int64_t epoch, int64_t position) const;

  int64_t turns_per_epoch_;
  int64_t epochs_per_round_ = 1;
  int64_t turns_at_once_;  // a new hand begins at each multiple
  int64_t parts_;
  Spread spread_;
  std::vector<uint64_t> ratios_;        // of the halving whose right side begins with each part
  std::vector<std::uint8_t> scatters_;  // whether that halving must not be merely spaced
};

template <class Read>
void Mixer::draw(Key key, int64_t epoch, int64_t first, std::span<int64_t> out,
                 const Read& read) const {
  const int64_t end = first + std::ssize(out);
  for (int64_t position = first; position < end;) {
    const Hand hand = hand_at(key, epoch, position);

    // Take each part's values for the hand in one read, then give them out turn by turn.
    std::array<int64_t, kLargestHand> drawn;
    std::array<int64_t*, kLargestHand> next_of_share;
    int64_t* unused = drawn.data();
    for (int64_t share = 0; share < hand.share_count; ++share) {
      const auto [part, first_turn, turns] = hand.shares[share];
      read(part, first_turn, std::span(unused, unused + turns));
      next_of_share[share] = std::exchange(unused, unused + turns);
    }
    position = hand.positions.begin;
    for (; position < std::min(end, hand.positions.end); ++position) {
      const int64_t value = *next_of_share[hand.share_at[position - hand.positions.begin]]++;
      if (position >= first) out[position - first] = value;
    }
  }
}

}  // namespace batchloom
