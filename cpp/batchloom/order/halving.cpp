#include "batchloom/order/halving.h"

#include <algorithm>
#include <bit>

namespace batchloom {
namespace {

constexpr int64_t kCellsInBlock = 16;
constexpr int kMostCellBits = 56;

constexpr int64_t kLongestShortBlock = 64;

// A cell holds between a quarter and a half of a turn of the side that has this share.
int cell_bits_for(uint64_t rarer) {
  return std::min(std::countl_zero(rarer - 1) - 2, kMostCellBits);
}

// Takes a number below `bound` out of random bits. One word is enough for a block: 16! < 2^45.
int64_t take_below(uint64_t& bits, int64_t bound) {
  const uint128_t product = static_cast<uint128_t>(bits) * static_cast<uint64_t>(bound);
  bits = static_cast<uint64_t>(product);
  return static_cast<int64_t>(product >> 64);
}

}  // namespace

// A block is cut into cells so short that at most every other one holds a turn of the rarer side.
// Selection sampling (Knuth, TAOCP 3.4.2, algorithm S) chooses them, so any ratio costs the same.
int64_t Halving::spaced(Range round, int64_t turn) const {
  const uint64_t rarer = std::min(ratio, kOne - ratio);
  if (rarer == 0 || turn == round.end) return regular(turn);
  const int cell_bits = cell_bits_for(rarer);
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

// A block is halved until `turn` begins a span, or the span has no turn of the rarer side. Each
// of those turns goes to a half by the places that are still free in it.
int64_t Halving::scattered(Range round, int64_t turn) const {
  const uint64_t rarer = std::min(ratio, kOne - ratio);
  if (rarer == 0 || turn == round.end) return regular(turn);
  // With k turns in a block, two of them meet (k - 1) / k times as often as by pure chance.
  int64_t block = kCellsInBlock << cell_bits_for(rarer);
  if (block > kLongestShortBlock) block *= 2;
  const int64_t offset = (turn - round.begin) & (block - 1);
  const int64_t begin = turn - offset;
  Range span{0, std::min(block, round.end - begin)};
  const int64_t before = regular(begin);
  const int64_t lefts = regular(begin + span.size()) - before;

  int64_t inside = rarer == ratio ? lefts : span.size() - lefts;
  int64_t had = 0;
  const Key key = Key(word).child(begin);
  while (inside > 0 && span.begin < offset) {
    const int64_t middle = span.begin + span.size() / 2;
    const Key own = key.child(middle);
    int64_t early = 0;
    for (int64_t i = 0; i < inside; ++i) {
      early += static_cast<int64_t>(own.below(span.size() - i, i)) < middle - span.begin - early;
    }
    if (offset < middle) {
      span.end = middle;
      inside = early;
    } else {
      span.begin = middle;
      inside -= early;
      had += early;
    }
  }
  return before + (rarer == ratio ? had : offset - had);
}

}  // namespace batchloom
