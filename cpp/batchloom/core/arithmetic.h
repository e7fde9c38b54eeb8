#pragma once

#include <cstddef>
#include <cstdint>

namespace batchloom {

using std::int64_t;
using std::size_t;
using std::uint32_t;
using std::uint64_t;
__extension__ using int128_t = __int128;
__extension__ using uint128_t = unsigned __int128;

// Cannot overflow, unlike (value + divisor - 1) / divisor.
constexpr int64_t divide_up(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor != 0);
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

// The half-open interval [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
};

// One of `shares` consecutive parts of [0, total) whose sizes differ by at most one.
constexpr Range even_share(int64_t total, int64_t shares, int64_t which) {
  const int64_t size = total / shares;
  const int64_t larger = total % shares;
  const int64_t begin = which * size + (which < larger ? which : larger);
  return {begin, begin + size + (which < larger)};
}

// The first number of the range that fails the test, or its end. All that pass must come first.
template <class Test>
constexpr int64_t first_failing(Range range, const Test& test) {
  while (range.size() > 0) {
    const int64_t middle = range.begin + range.size() / 2;
    range = test(middle) ? Range{middle + 1, range.end} : Range{range.begin, middle};
  }
  return range.begin;
}

}  // namespace batchloom
