#include "batchloom/gather/image/jpeg_skipper.h"

namespace batchloom::image {
namespace {

constexpr int kCoefficients = 64;
constexpr int kMostDc = 1023;  // so that any two differ by a number that a scan can hold

// An AC symbol has a number of zero coefficients, and the size in bits of the one after them.
int size_in(int symbol) { return symbol & 15; }
int coefficients_in(int symbol) { return (symbol >> 4) + 1; }
bool ends_block(int symbol) { return size_in(symbol) == 0 && symbol != 0xF0; }

}  // namespace

BlockSkipper::Symbols::Symbols(const HuffmanTable& table) {
  const auto codes = table.codes();
  if (!codes) return;
  for (const uint8_t value : table.symbols) {
    const auto [bits, length] = (*codes)[value];
    const Symbol symbol{value, static_cast<uint8_t>(length)};
    if (length > kPeek) {
      longer.emplace_back(bits, symbol);
    } else {
      std::fill_n(&by_start[bits << (kPeek - length)], 1 << (kPeek - length), symbol);
    }
  }
}

inline BlockSkipper::Symbol BlockSkipper::Symbols::read(uint64_t bits) const {
  const Symbol symbol = by_start[bits >> (64 - kPeek)];
  if (symbol.length > 0) [[likely]] {
    return symbol;
  }
  for (const auto& [code, other] : longer) {
    if (bits >> (64 - other.length) == code) return other;
  }
  return {};
}

BlockSkipper::BlockSkipper(const HuffmanTable& dc, const HuffmanTable& ac) : dc_(dc), ac_(ac) {
  for (size_t peek = 0; peek < runs_.size(); ++peek) {
    int bits = 0;
    int coefficients = 0;
    bool ended = false;
    while (bits < kPeek && !ended) {
      const auto [value, length] = ac_.by_start[(peek << bits) % runs_.size()];
      if (length == 0 || bits + length > kPeek) break;
      bits += length + size_in(value);
      ended = ends_block(value);
      coefficients += ended ? 0 : coefficients_in(value);
    }
    // A run without a symbol fits into no block.
    runs_[peek] = {static_cast<uint8_t>(bits),
                   static_cast<uint8_t>(bits > 0 ? coefficients : kCoefficients), ended};
  }
}

bool BlockSkipper::skip(const uint8_t* scan, int64_t& bit, int& dc) const {
  uint64_t bits = bits_at(scan, bit);
  const auto [size, length] = dc_.read(bits);
  if (length == 0 || size > 11) return false;
  const auto coded = static_cast<int>(bits << length >> 1 >> (63 - size));
  dc += 2 * coded >> size ? coded : coded + 1 - (1 << size);

  int64_t at = bit + length + size;
  int used = length + size;  // of `bits`: at most 31, which leaves a whole peek
  int coefficient = 1;
  for (bool ended = false; !ended && coefficient < kCoefficients;) {
    const Run run = runs_[bits << used >> (64 - kPeek)];
    bits = bits_at(scan, at);  // not needed until the next turn, so that the two loads overlap
    if (coefficient + run.coefficients < kCoefficients) [[likely]] {
      used = run.bits;
      coefficient += run.coefficients;
      ended = run.ends_block;
    } else {
      const Symbol symbol = ac_.read(bits);
      if (symbol.length == 0) return false;
      used = symbol.length + size_in(symbol.value);
      ended = ends_block(symbol.value);
      coefficient += ended ? 0 : coefficients_in(symbol.value);
    }
    at += used;
  }
  bit = at;
  return coefficient <= kCoefficients && dc >= -kMostDc - 1 && dc <= kMostDc;
}

}  // namespace batchloom::image
