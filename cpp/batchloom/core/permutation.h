#pragma once

#include <array>
#include <span>

#include "batchloom/core/random.h"

namespace batchloom {

// A shuffle of [0, size) that takes constant memory and is read at any position.
//
// It is a Feistel network with cycle walking (Black and Rogaway, "Ciphers with Arbitrary Finite
// Domains", 2002) over a grid of 2^k columns and just enough rows. The grid exceeds `size` by less
// than one row, so walks are rare and the rounds vectorise. Small grids mix slowly: they get more
// rounds, and the smallest sizes an exact Fisher-Yates shuffle.
class Permutation {
 public:
  Permutation(int64_t size, Key key);

  int64_t size() const { return size_; }

  // The values at positions first, first + stride, ..., which must all be inside [0, size).
  void read(int64_t first, std::span<int64_t> values, int64_t stride = 1) const;

  // The inverse: the positions of the values first, first + 1, ..., all inside [0, size).
  void find(int64_t first, std::span<int64_t> positions) const;

  int64_t operator[](int64_t position) const {
    int64_t value = 0;
    read(position, {&value, 1});
    return value;
  }

 private:
  static constexpr int kMaxRoundPairs = 8;

  enum class Direction { forward, inverse };

  template <Direction kDirection>
  void map(int64_t first, std::span<int64_t> results, int64_t stride) const;
  void map_exact(Direction direction, int64_t first, std::span<int64_t> results,
                 int64_t stride) const;
  template <Direction kDirection, size_t kLanes>
  void run_rounds(uint64_t first, uint64_t stride, uint64_t* cells) const;

  int64_t size_;
  Key key_;
  int column_bits_ = 0;
  uint32_t grid_rows_ = 0;
  int round_pairs_ = 0;
  std::array<uint64_t, kMaxRoundPairs> round_keys_{};
};

}  // namespace batchloom
