// Random numbers that are the same on every platform. A seed's batches depend on each constant and
// each operation in this file, so none of them may change.
#pragma once

#include <span>
#include <utility>

#include "batchloom/core/interrupt.h"

namespace batchloom {

// Names one endless sequence of random words, any of which is computed directly.
class Key {
 public:
  constexpr explicit Key(uint64_t seed) : state_(scramble(seed + kStride)) {}

  // SplitMix64 (Steele, Lea and Flood, 2014), addressed by position instead of stepped.
  constexpr uint64_t word(uint64_t position) const {
    return scramble(state_ + (position + 1) * kStride);
  }

  // An unrelated sequence for an epoch, a part or a purpose. Draw words from a key or derive
  // children from it, not both.
  constexpr Key child(uint64_t label) const { return Key(word(label)); }

  // Uniform in [0, bound), with a bias below bound / 2^64.
  constexpr uint64_t below(uint64_t bound, uint64_t position) const {
    return static_cast<uint64_t>(static_cast<uint128_t>(word(position)) * bound >> 64);
  }

  // Uniform in (0, 1), both ends excluded.
  constexpr double unit(uint64_t position) const {
    return (static_cast<double>(word(position) >> 12) + 0.5) * 0x1p-52;
  }

 private:
  static constexpr uint64_t kStride = 0x9e3779b97f4a7c15;

  static constexpr uint64_t scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  uint64_t state_;
};

// Fisher-Yates.
template <class T>
void shuffle(std::span<T> items, Key key) {
  for (size_t i = 1; i < items.size(); ++i) std::swap(items[i], items[key.below(i + 1, i)]);
}

// A draw from the exponential distribution of rate 1.
double exponential(Key key, uint64_t position);

}  // namespace batchloom
