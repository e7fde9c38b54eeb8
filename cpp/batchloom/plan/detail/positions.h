// Lists with a number for each row, in four bytes. Every rank holds them, so their size matters.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>
#include <string>

#include "batchloom/core/memory.h"
#include "batchloom/core/progress.h"
#include "batchloom/core/random.h"

namespace batchloom {

template <class T>
using LargeVector = std::vector<T, LargeAllocator<T>>;
using Positions = LargeVector<uint32_t>;

// Returns `count`, if so many things can have positions.
inline int64_t listable(int64_t count) {
  if (count > UINT32_MAX) {
    throw std::invalid_argument("this plan lists each row or window, and can list 2^32 - 1, not " +
                                std::to_string(count) + "; Chunks and Windows have no such limit");
  }
  return count;
}

inline uint32_t position(int64_t number) { return static_cast<uint32_t>(number); }

inline Positions first_positions(int64_t count) {
  Positions positions(listable(count));
  std::iota(positions.begin(), positions.end(), uint32_t{0});
  return positions;
}

// A stable radix sort by `key_of(item)`, which is from 0 to `largest`. Keys are not stored.
template <class KeyOf>
void sort_by(Positions& items, int64_t largest, const KeyOf& key_of) {
  const int64_t count = std::ssize(items);
  const auto key_bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(largest)));
  const int64_t passes = divide_up(key_bits, count < (1 << 16) ? 12 : 16);
  Positions sorted(passes > 0 ? count : 0);
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t bits = divide_up(key_bits, passes);
    const int64_t mask = (int64_t{1} << bits) - 1;
    const auto digit_of = [&, shift = pass * bits](uint32_t item) {
      return key_of(item) >> shift & mask;
    };
    std::vector<uint32_t> places(mask + 1);
    for (const uint32_t item : items) ++places[digit_of(item)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), uint32_t{0});
    for (int64_t i = 0; i < count; ++i) {
      note_turn("sorting", i, count);
      sorted[places[digit_of(items[i])]++] = items[i];
    }
    items.swap(sorted);
  }
}

// Fisher-Yates on one run of the items. Runs may share a key, since it draws by position.
inline void shuffle_run(std::span<uint32_t> items, Range run, Key key) {
  for (int64_t i = run.begin + 1; i < run.end; ++i) {
    note_turn("shuffling", i, std::ssize(items));
    std::swap(items[i], items[run.begin + key.below(i - run.begin + 1, i)]);
  }
}

}  // namespace batchloom
