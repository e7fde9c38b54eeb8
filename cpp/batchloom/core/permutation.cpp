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
template <size_t kLanes>
BATCHLOOM_INLINE inline void Permutation::encrypt(uint64_t first, uint64_t stride,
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
  for (int pair = 0; pair < round_pairs_; ++pair) {
    const auto column_key = static_cast<uint32_t>(round_keys_[pair]);
    const auto row_key = static_cast<uint32_t>(round_keys_[pair] >> 32);
    for (size_t i = 0; i < kLanes; ++i) {
      columns[i] = (columns[i] + (round_hash(rows[i], column_key) >> (32 - bits))) & mask;
    }
    for (size_t i = 0; i < kLanes; ++i) {
      const uint64_t scaled = uint64_t{round_hash(columns[i], row_key)} * height;
      const uint32_t sum = rows[i] + static_cast<uint32_t>(scaled >> 32);
      rows[i] = std::min(sum, sum - height);  // sum % height: a negative difference wraps high
    }
  }
  for (size_t i = 0; i < kLanes; ++i) cells[i] = uint64_t{rows[i]} << bits | columns[i];
}

void Permutation::read(int64_t first, std::span<int64_t> values, int64_t stride) const {
  if (size_ <= kLargestExact) return read_exact(first, values, stride);
  vectorised([&](auto) BATCHLOOM_INLINE {
    const auto size = static_cast<uint64_t>(size_);
    for (size_t done = 0; done < values.size(); done += kBlock) {
      const size_t count = std::min(kBlock, values.size() - done);
      const uint64_t position = first + done * stride;
      uint64_t cells[kBlock];
      // Lanes past `count` are computed and ignored.
      if (count == 1) {
        encrypt<1>(position, stride, cells);
      } else if (count <= kBlock / 2) {
        encrypt<kBlock / 2>(position, stride, cells);
      } else {
        encrypt<kBlock>(position, stride, cells);
      }
      uint64_t largest = 0;
      for (size_t i = 0; i < count; ++i) {
        largest = std::max(largest, cells[i]);
        values[done + i] = static_cast<int64_t>(cells[i]);
      }
      if (largest < size) continue;
      for (size_t i = 0; i < count; ++i) {
        while (cells[i] >= size) encrypt<1>(cells[i], 0, &cells[i]);
        values[done + i] = static_cast<int64_t>(cells[i]);
      }
    }
  });
}

void Permutation::read_exact(int64_t first, std::span<int64_t> values, int64_t stride) const {
  std::array<std::uint8_t, kLargestExact> storage;
  const std::span table(storage.data(), static_cast<size_t>(size_));
  std::iota(table.begin(), table.end(), std::uint8_t{0});
  shuffle(table, key_);
  for (size_t i = 0; i < values.size(); ++i) values[i] = table[first + i * stride];
}

}  // namespace batchloom
