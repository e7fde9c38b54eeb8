// The Huffman symbols in which a JPEG's scan holds its blocks.
#pragma once

#include "batchloom/gather/image/bits.h"
#include "batchloom/gather/image/jpeg_layout.h"

namespace batchloom::image {

constexpr int kCoefficients = 64;  // of a block

// How many bytes may be read from where a block begins.
constexpr int64_t kBlockReach = kCoefficients * 4 + kBitsSlack;

// A DC symbol is the size in bits of a difference. An AC symbol has a number of zero coefficients,
// and the size of the one after them.
struct Symbol {
  uint8_t value = 0;
  uint8_t length = 0;  // of its code, or 0 if there is none

  int size() const { return value & 15; }
  int coefficients() const { return (value >> 4) + 1; }
  bool ends_block() const { return size() == 0 && value != 0xF0; }
};

// The number that follows a code, given the bits from there on. A negative one is inverted.
inline int number_in(uint64_t bits, int size) {
  const auto top = static_cast<uint32_t>(bits >> 32);
  const uint32_t negative = (top >> 31) - 1;
  const auto magnitude = static_cast<uint32_t>(uint64_t{top ^ negative} << size >> 32);
  return static_cast<int>((magnitude ^ negative) - negative);
}

// Reads the symbols of one table.
class Symbols {
 public:
  static constexpr int kPeek = 11;  // bits
  static constexpr size_t kPeeks = 1 << kPeek;

  explicit Symbols(const HuffmanTable& table) {
    const auto codes = table.codes();
    if (!codes) return;
    for (const uint8_t value : table.symbols) {
      const auto [bits, length] = (*codes)[value];
      const Symbol symbol{value, static_cast<uint8_t>(length)};
      if (length > kPeek) {
        longer_.emplace_back(bits, symbol);
      } else {
        std::fill_n(&by_start_[bits << (kPeek - length)], 1 << (kPeek - length), symbol);
      }
    }
  }

  // The one whose code lies wholly in a peek, after `used` bits of that.
  Symbol within(size_t peek, int used) const {
    const Symbol symbol = by_start_[(peek << used) % kPeeks];
    return used + symbol.length <= kPeek ? symbol : Symbol{};
  }

  // The one with which `bits` begin.
  Symbol read(uint64_t bits) const {
    const Symbol symbol = by_start_[bits >> (64 - kPeek)];
    if (symbol.length > 0) [[likely]] {
      return symbol;
    }
    for (const auto& [code, other] : longer_) {
      if (bits >> (64 - other.length) == code) return other;
    }
    return {};
  }

  // Reads a DC symbol and adds its difference to `dc`. Returns the bits used, or 0 if unsound.
  int read_dc(uint64_t bits, int& dc) const {
    constexpr int kMost = 1023;  // so that any two differ by a number that a scan can hold
    const auto [size, length] = read(bits);
    if (length == 0 || size > 11) return 0;
    dc += number_in(bits << length, size);
    return dc >= -kMost - 1 && dc <= kMost ? length + size : 0;
  }

 private:
  std::array<Symbol, kPeeks> by_start_{};
  std::vector<std::pair<uint32_t, Symbol>> longer_;  // with their codes, the likeliest first
};

}  // namespace batchloom::image
