#include "batchloom/core/permutation.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "batchloom/core/simd.h"

namespace batchloom {
namespace {

constexpr int64_t kLargestExact = 64;
constexpr int64_t kLargestSlowMixer = 1 << 14;
constexpr size_t kBlock = 64;

// Only the high bits are well mixed. The constants are those of MurmurHash3's finaliser.
BATCHLOOM_INLINE inline uint32_t round_hash(uint32_t half, uint32_t key) {
  const uint32_t product = (half ^ key) * 0x85ebca6bU;
  return (product ^ (product >> 15)) * 0xc2b2ae35U;
}

}  // namespace

Permutation::Permutation(int64_t size, Key key) : size_(size), key_(key) {
  if (size <= kLargestExact) return;
  const auto last = static_cast<uint64_t>(size - 1);
  column_bits_ = static_cast<int>(std::bit_width(last) + 1) / 2;
  grid_rows_ = static_cast<uint32_t>((last >> column_bits_) + 1);
  round_pairs_ = size <= kLargestSlowMixer ? kMaxRoundPairs : kMaxRoundPairs / 2;
  for (int pair = 0; pair < round_pairs_; ++pair) round_keys_[pair] = key.word(pair);
}

// Rounds add rather than xor: rows are not a power of two, and xor gives only even permutations.
template <Permutation::Direction kDirection, size_t kLanes>
BATCHLOOM_INLINE inline void Permutation::run_rounds(uint64_t first, uint64_t stride,
                                                     uint64_t* cells) const {
  const int bits = column_bits_;
  const uint32_t mask = ~uint32_t{0} >> (32 - bits);
  const uint32_t height = grid_rows_;
  uint32_t rows[kLanes];
  uint32_t columns[kLanes];
  for (size_t i = 0; i < kLanes; ++i, first += stride) {
    rows[i] = static_cast<uint32_t>(first >> bits);
    columns[i] = static_cast<uint32_t>(first) & mask;
  }
  const auto column_step = [&](size_t i, uint64_t keys) BATCHLOOM_INLINE {
    return round_hash(rows[i], static_cast<uint32_t>(keys)) >> (32 - bits);
  };
  const auto row_step = [&](size_t i, uint64_t keys) BATCHLOOM_INLINE {
    const uint64_t hash = round_hash(columns[i], static_cast<uint32_t>(keys >> 32));
    return static_cast<uint32_t>(hash * height >> 32);
  };
  // Each min() is % height: what is negative wraps high.
  for (int pair = 0; pair < round_pairs_; ++pair) {
    if constexpr (kDirection == Direction::forward) {
      const uint64_t keys = round_keys_[pair];
      for (size_t i = 0; i < kLanes; ++i) columns[i] = (columns[i] + column_step(i, keys)) & mask;
      for (size_t i = 0; i < kLanes; ++i) {
        const uint32_t sum = rows[i] + row_step(i, keys);
        rows[i] = std::min(sum, sum - height);
      }
    } else {
      const uint64_t keys = round_keys_[round_pairs_ - 1 - pair];
      for (size_t i = 0; i < kLanes; ++i) {
        const uint32_t difference = rows[i] - row_step(i, keys);
        rows[i] = std::min(difference, difference + height);
      }
      for (size_t i = 0; i < kLanes; ++i) columns[i] = (columns[i] - column_step(i, keys)) & mask;
    }
  }
  for (size_t i = 0; i < kLanes; ++i) cells[i] = uint64_t{rows[i]} << bits | columns[i];
}

template <Permutation::Direction kDirection>
void Permutation::map(int64_t first, std::span<int64_t> results, int64_t stride) const {
  if (size_ <= kLargestExact) return map_exact(kDirection, first, results, stride);
  vectorised([&](auto) BATCHLOOM_INLINE {
    const auto size = static_cast<uint64_t>(size_);
    for (size_t done = 0; done < results.size(); done += kBlock) {
      const size_t count = std::min(kBlock, results.size() - done);
      const uint64_t start = first + done * stride;
      uint64_t cells[kBlock];
      // Lanes past `count` are computed and ignored.
      if (count == 1) {
        run_rounds<kDirection, 1>(start, stride, cells);
      } else if (count <= kBlock / 2) {
        run_rounds<kDirection, kBlock / 2>(start, stride, cells);
      } else {
        run_rounds<kDirection, kBlock>(start, stride, cells);
      }
      uint64_t largest = 0;
      for (size_t i = 0; i < count; ++i) {
        largest = std::max(largest, cells[i]);
        results[done + i] = static_cast<int64_t>(cells[i]);
      }
      if (largest < size) continue;
      for (size_t i = 0; i < count; ++i) {
        while (cells[i] >= size) run_rounds<kDirection, 1>(cells[i], 0, &cells[i]);
        results[done + i] = static_cast<int64_t>(cells[i]);
      }
    }
  });
}

void Permutation::map_exact(Direction direction, int64_t first, std::span<int64_t> results,
                            int64_t stride) const {
  std::array<std::uint8_t, kLargestExact> storage{};
  const std::span table(storage.data(), static_cast<size_t>(size_));
  std::iota(table.begin(), table.end(), std::uint8_t{0});
  shuffle(table, key_);
  if (direction == Direction::inverse) {
    const auto values = storage;
    for (size_t at = 0; at < table.size(); ++at) table[values[at]] = static_cast<std::uint8_t>(at);
  }
  for (size_t i = 0; i < results.size(); ++i) results[i] = table[first + i * stride];
}

void Permutation::read(int64_t first, std::span<int64_t> values, int64_t stride) const {
  map<Direction::forward>(first, values, stride);
}

void Permutation::find(int64_t first, std::span<int64_t> positions) const {
  map<Direction::inverse>(first, positions, 1);
}

}  // namespace batchloom
