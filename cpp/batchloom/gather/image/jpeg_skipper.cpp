#include "batchloom/gather/image/jpeg_skipper.h"

namespace batchloom::image {

BlockSkipper::BlockSkipper(const HuffmanTable& dc, const HuffmanTable& ac) : dc_(dc), ac_(ac) {
  for (size_t peek = 0; peek < runs_.size(); ++peek) {
    int bits = 0;
    int coefficients = 0;
    bool ended = false;
    while (!ended) {
      const Symbol symbol = ac_.within(peek, bits);
      if (symbol.length == 0) break;
      bits += symbol.length + symbol.size();
      ended = symbol.ends_block();
      coefficients += ended ? 0 : symbol.coefficients();
    }
    // A run without a symbol fits into no block.
    runs_[peek] = {static_cast<uint8_t>(bits),
                   static_cast<uint8_t>(bits > 0 ? coefficients : kCoefficients), ended};
  }
}

bool BlockSkipper::skip(const uint8_t* scan, int64_t& bit, int& dc) const {
  uint64_t bits = bits_at(scan, bit);
  int used = dc_.read_dc(bits, dc);  // of `bits`: at most 31, which leaves a whole peek
  if (used == 0) return false;
  int64_t at = bit + used;
  int coefficient = 1;
  for (bool ended = false; !ended && coefficient < kCoefficients;) {
    const Run run = runs_[bits << used >> (64 - Symbols::kPeek)];
    bits = bits_at(scan, at);  // not needed until the next turn, so that the two loads overlap
    if (coefficient + run.coefficients < kCoefficients) [[likely]] {
      used = run.bits;
      coefficient += run.coefficients;
      ended = run.ends_block;
    } else {
      const Symbol symbol = ac_.read(bits);
      if (symbol.length == 0) return false;
      used = symbol.length + symbol.size();
      ended = symbol.ends_block();
      coefficient += ended ? 0 : symbol.coefficients();
    }
    at += used;
  }
  bit = at;
  return coefficient <= kCoefficients;
}

}  // namespace batchloom::image
