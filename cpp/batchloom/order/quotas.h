#pragma once

#include <array>
#include <span>
#include <vector>

#include "batchloom/core/random.h"

namespace batchloom {

// Gives an endless run of turns to parts in proportion to their weights, such that the number of
// turns a part has had by any point is known without replaying them. That is what lets a mixture's
// queues run on across epochs and still resume in constant time.
//
// The parts are halved again and again, and each halving divides a count of turns in a fixed ratio,
// so a part is never off its share by more than one turn a level. Within each window of an epoch
// the turns are then shuffled.
class Quotas {
 public:
  static constexpr int64_t kWindow = 64;

  // A part's turns in one window, numbered from its first turn ever.
  struct Share {
    int64_t part;
    Range turns;
  };

  struct Window {
    Range positions;  // within the epoch
    int64_t share_count = 0;
    std::array<Share, kWindow> shares;
    std::array<std::uint8_t, kWindow> share_at;  // for each position, an index into `shares`
  };

  // Weights are finite and not negative, and one is positive unless there are no turns.
  Quotas(std::span<const double> weights, int64_t turns_per_epoch);

  // The window that holds `position`.
  Window window(Key key, int64_t epoch, int64_t position) const;

  // Whose turn `position` is.
  int64_t part_at(Key key, int64_t epoch, int64_t position) const;

  // How many turns `part` had before `position`, which may be the epoch's end.
  int64_t turns_before(Key key, int64_t epoch, int64_t position, int64_t part) const;

 private:
  double fit_ratios(std::span<const double> weights, Range parts);
  int64_t left_turns(Key key, int64_t middle, int64_t turns) const;
  void deal(Key key, Range parts, Range turns, Window& window) const;

  int64_t turns_per_epoch_;
  int64_t parts_;
  // At each middle part, the share of those left of it, in units of 2^-63.
  std::vector<uint64_t> ratios_;
};

}  // namespace batchloom
