#include "batchloom/order/halving.h"

#include <algorithm>
#include <bit>

namespace batchloom {
namespace {

constexpr int64_t kCellsInBlock = 16;
constexpr int kMostCellBits = 56;

// Takes a number below `bound` out of random bits. One word is enough for a block: 16! < 2^45.
int64_t take_below(uint64_t& bits, int64_t bound) {
  const uint128_t product = static_cast<uint128_t>(bits) * static_cast<uint64_t>(bound);
  bits = static_cast<uint64_t>(product);
  return static_cast<int64_t>(product >> 64);
}

}  // namespace

// A block is cut into cells so short that at most every other one holds a turn of the rarer side.
// Selection sampling (Knuth, TAOCP 3.4.2, algorithm S) chooses them, so any ratio costs the same.
int64_t Halving::scattered(Range round, int64_t turn) const {
  const uint64_t rarer = std::min(ratio, kOne - ratio);
  if (rarer == 0 || turn == round.end) return regular(turn);
  const int cell_bits = std::min(std::countl_zero(rarer - 1) - 2, kMostCellBits);
  const int64_t cell = int64_t{1} << cell_bits;
  const int64_t offset = (turn - round.begin) & (kCellsInBlock * cell - 1);
  const int64_t begin = turn - offset;
  const int64_t size = std::min(kCellsInBlock * cell, round.end - begin);
  const int64_t before = regular(begin);
  const int64_t lefts = regular(begin + size) - before;

  const int64_t rare_turns = rarer == ratio ? lefts : size - lefts;
  int64_t to_come = rare_turns;
  int64_t cells = (size + cell - 1) >> cell_bits;
  uint64_t bits = Key(word).word(begin);
  for (int64_t passed = offset >> cell_bits; passed > 0; --passed) {
    to_come -= take_below(bits, cells--) < to_come;
  }
  const int64_t into_cell = offset & (cell - 1);
  if (into_cell > 0 && take_below(bits, cells) < to_come) {
    to_come -= take_below(bits, std::min(cell, size - (offset - into_cell))) < into_cell;
  }
  const int64_t had = rare_turns - to_come;
  return before + (rarer == ratio ? had : offset - had);
}

}  // namespace batchloom
