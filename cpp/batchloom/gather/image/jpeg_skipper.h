// Moving through a JPEG's scan without decoding it, which is several times as fast.
#pragma once

#include "batchloom/gather/image/bits.h"
#include "batchloom/gather/image/jpeg_layout.h"

namespace batchloom::image {

// Skips the blocks that have one pair of tables.
class BlockSkipper {
 public:
  // How many bytes it may read from where a block begins.
  static constexpr int64_t kReach = 64 * 4 + kBitsSlack;

  BlockSkipper(const HuffmanTable& dc, const HuffmanTable& ac);

  // Moves `bit` past a block of an unstuffed scan, and updates its component's DC value. Returns
  // whether the block is sound.
  bool skip(const uint8_t* scan, int64_t& bit, int& dc) const;

 private:
  static constexpr int kPeek = 11;  // bits

  struct Symbol {
    uint8_t value = 0;
    uint8_t length = 0;  // of its code, or 0 if there is none
  };

  struct Symbols {
    explicit Symbols(const HuffmanTable& table);

    // The one with which `bits` begin.
    Symbol read(uint64_t bits) const;

    std::array<Symbol, 1 << kPeek> by_start{};
    std::vector<std::pair<uint32_t, Symbol>> longer;  // with their codes, the likeliest first
  };

  // All the AC symbols whose codes lie within a peek, up to the end of a block.
  struct alignas(4) Run {
    uint8_t bits = 0;
    uint8_t coefficients = 0;
    bool ends_block = false;
  };

  Symbols dc_;
  Symbols ac_;
  std::array<Run, 1 << kPeek> runs_;
};

}  // namespace batchloom::image
