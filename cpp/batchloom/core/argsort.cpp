#include "batchloom/core/argsort.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "batchloom/core/interrupt.h"

namespace batchloom {

// A radix sort, least significant digit first.
Indices argsort(Indices keys) {
  constexpr int kMaxDigitBits = 12;
  const int64_t count = std::ssize(keys);
  const int64_t largest = keys.empty() ? 0 : std::ranges::max(keys);
  const auto key_bits = std::max<int64_t>(std::bit_width(static_cast<uint64_t>(largest)), 1);
  const int64_t passes = divide_up(key_bits, kMaxDigitBits);
  const int64_t digit_bits = divide_up(key_bits, passes);
  const int64_t mask = (int64_t{1} << digit_bits) - 1;

  Indices order;
  Indices next_order;
  Indices next_keys(passes > 1 ? count : 0);
  for (int64_t pass = 0; pass < passes; ++pass) {
    std::vector<int64_t> places(mask + 1);
    for (const int64_t key : keys) ++places[key & mask];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});
    next_order.resize(count);
    for (int64_t i = 0; i < count; ++i) {
      allow_interrupt(i);
      const int64_t place = places[keys[i] & mask]++;
      next_order[place] = pass == 0 ? i : order[i];
      if (pass + 1 < passes) next_keys[place] = keys[i] >> digit_bits;
    }
    order.swap(next_order);
    keys.swap(next_keys);
  }
  return order;
}

}  // namespace batchloom
