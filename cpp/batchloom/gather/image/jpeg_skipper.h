// Moving through a JPEG's scan without decoding it, which is several times as fast.
#pragma once

#include "batchloom/gather/image/jpeg_symbols.h"

namespace batchloom::image {

// Skips the blocks that have one pair of tables.
class BlockSkipper {
 public:
  BlockSkipper(const HuffmanTable& dc, const HuffmanTable& ac);

  // Moves `bit` past a block of an unstuffed scan, and updates its component's DC value. Returns
  // whether the block is sound.
  bool skip(const uint8_t* scan, int64_t& bit, int& dc) const;

 private:
  // All the AC symbols whose codes lie within a peek, up to the end of a block.
  struct alignas(4) Run {
    uint8_t bits = 0;
    uint8_t coefficients = 0;
    bool ends_block = false;
  };

  Symbols dc_;
  Symbols ac_;
  std::array<Run, Symbols::kPeeks> runs_;
};

}  // namespace batchloom::image
