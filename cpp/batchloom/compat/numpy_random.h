#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Draws from a NumPy bit generator exactly as `numpy.random.RandomState` does, whose algorithms
// NumPy has frozen. The fields are those of NumPy's `bitgen_t`. Hold the generator's lock.
struct NumpyRandom {
  void* state;
  uint64_t (*next_uint64)(void*);
  uint32_t (*next_uint32)(void*);
  double (*next_double)(void*);

  // As `choice(n, p=p)`, given the cumulative sums of p divided by the last.
  int64_t choice(std::span<const double> cumulative) const {
    return std::ranges::upper_bound(cumulative, next_double(state)) - cumulative.begin();
  }

  // As `shuffle(items)`.
  void shuffle(std::span<int64_t> items) const {
    for (size_t last = items.size(); last-- > 1;) {
      const uint64_t mask = ~uint64_t{0} >> std::countl_zero(uint64_t{last});
      uint64_t other = 0;
      do {
        other = (last <= UINT32_MAX ? next_uint32(state) : next_uint64(state)) & mask;
      } while (other > last);
      std::swap(items[last], items[other]);
    }
  }
};

}  // namespace batchloom
