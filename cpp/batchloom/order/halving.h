#pragma once

#include "batchloom/core/random.h"

namespace batchloom {

// Sends an endless run of turns left or right in a fixed ratio. Each method counts how many of the
// turns before `turn` go left.
struct Halving {
  static constexpr uint64_t kOne = uint64_t{1} << 63;

  uint64_t ratio;  // the share that goes left, out of kOne
  uint64_t word;   // random

  // Spaces the turns as evenly as can be, so never a whole turn off the ratio.
  int64_t regular(int64_t turn) const {
    return static_cast<int64_t>((static_cast<uint128_t>(turn) * ratio + (word >> 1)) >> 63);
  }

  // Puts the turns in a random order, within blocks in which the rarer side has up to 8 turns. The
  // blocks start with `round`, which holds `turn`, and at their ends the count is that of
  // `regular`.
  int64_t spaced(Range round, int64_t turn) const;

  // Whether `spaced` keeps the turns of the rarer side from coming close together.
  bool keeps_apart() const { return ratio <= kOne / 4 || kOne - ratio <= kOne / 4; }

  // Orders the turns as `spaced` does, but all orders within a block are equally likely, and a long
  // block has up to 16 turns of the rarer side.
  int64_t scattered(Range round, int64_t turn) const;

  // A bound on how many go left (or right) of any `turns` in a row that `regular` deals.
  int64_t most_of(int64_t turns, bool left) const {
    const uint128_t share = static_cast<uint128_t>(turns) * (left ? ratio : kOne - ratio);
    return static_cast<int64_t>((share + kOne - 1) >> 63);
  }
};

}  // namespace batchloom
