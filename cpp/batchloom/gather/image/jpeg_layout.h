// The structure of a baseline JPEG file, as ITU-T T.81 defines it.
#pragma once

#include <array>
#include <vector>

#include "batchloom/gather/image/jpeg_markers.h"

namespace batchloom::image {

struct HuffmanCode {
  uint32_t bits = 0;
  int length = 0;  // 0 for a symbol that has no code
};

// As a file defines it: symbols in the order of their codes, and how many have each length.
struct HuffmanTable {
  std::array<uint8_t, 16> counts{};
  std::vector<uint8_t> symbols;

  // By symbol. Nothing if the lengths leave no room for so many codes.
  std::optional<std::array<HuffmanCode, 256>> codes() const;
};

// A file with one scan of all its components, Huffman coding, 8-bit samples and no restarts. The
// scan is a series of units (MCUs), each with some blocks of each component.
struct JpegLayout {
  static constexpr int kTablesOfAKind = 4;

  struct Component {
    int blocks = 0;  // in a unit
    int dc_table = 0;
    int ac_table = 0;
  };

  Size size;
  Size unit;   // in pixels
  Size units;  // down and across
  std::vector<Component> components;
  std::array<HuffmanTable, 2 * kTablesOfAKind> tables;  // DC, then AC
  std::vector<Bytes> colour_segments;  // the quantisation tables, and what names the colour space
  Bytes frame_header;
  Bytes scan_header;
  Bytes scan;  // and all that follows it
};

// Nothing for any other file.
std::optional<JpegLayout> parse_jpeg(Bytes file);

// In a scan, a zero follows each 0xFF. Appends `bytes` without those zeros, up to the first marker,
// and returns how many it read.
int64_t append_unstuffed(Bytes bytes, std::vector<uint8_t>& out);
void append_stuffed(Bytes bytes, std::vector<uint8_t>& out);

}  // namespace batchloom::image
