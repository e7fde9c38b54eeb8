// Reading a JPEG's coefficients, which is most of the time of decoding. The JPEG library takes one
// symbol at a time, and tests for a marker at every byte; this takes two, from an unstuffed copy.
#pragma once

#include "batchloom/core/simd.h"
#include "batchloom/gather/image/jpeg_symbols.h"

namespace batchloom::image {

using Block = std::int16_t[kCoefficients];  // row by row

class ScanReader {
 public:
  explicit ScanReader(const JpegLayout& layout);

  int blocks_in_unit() const { return blocks_in_unit_; }

  // Reads the next unit into its blocks, which hold zeros, or passes over it if they are null.
  void read_unit(Block* const* blocks);

  // Whether all so far was just as the standard has it. If not, the blocks are of no use.
  bool sound() const { return sound_; }

 private:
  // The last AC symbol whose code lies within a peek, and perhaps one whole coefficient before it.
  // Places count from the coefficient that was read last.
  struct alignas(8) Pair {
    std::int16_t lead = 0;
    uint8_t lead_place = 0;
    uint8_t place = kCoefficients;  // so that a pair without a symbol fits into no block
    uint8_t advance = 0;            // the place, or past the block if the symbol ends that
    uint8_t start = 0;              // of the symbol's number, in bits
    uint8_t size = 0;
    uint8_t bits = 0;
  };

  struct Tables {
    Tables(const HuffmanTable& dc_table, const HuffmanTable& ac_table);

    Symbols dc;
    Symbols ac;
    std::array<Pair, Symbols::kPeeks> pairs;
  };

  struct Component {
    int blocks = 0;
    size_t tables = 0;
    int dc = 0;
  };

  BATCHLOOM_INLINE inline bool read_block(Component& component, Block& block);

  std::vector<uint8_t> scan_;
  std::vector<Tables> tables_;
  std::vector<Component> components_;
  int blocks_in_unit_ = 0;
  int64_t bit_ = 0;
  int64_t end_ = 0;
  bool sound_ = true;
};

}  // namespace batchloom::image
