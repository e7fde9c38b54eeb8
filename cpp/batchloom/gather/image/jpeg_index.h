// Places in a JPEG's scan from which decoding can start, so that a crop can skip the rest.
//
// An index is part of the saved format. All its numbers are little-endian. It has a uint16, the
// spacing, and then entries: one for every so many units of each row of units, beginning with the
// row's first, and one for the end of the scan. An entry is a uint32, the number of the bit where
// that unit begins, counted from the start of the scan with its stuffed zeros; and three int16,
// each component's DC value in the block before.
#pragma once

#include "batchloom/gather/image/jpeg_layout.h"

namespace batchloom::image {

struct IndexEntry {
  static constexpr int64_t kBytes = 10;

  int64_t bit = 0;
  std::array<int, 3> dc{};
};

constexpr int64_t kIndexHeaderBytes = 2;

inline int64_t index_bytes(Size units, int64_t spacing) {
  return kIndexHeaderBytes +
         (units.height * divide_up(units.width, spacing) + 1) * IndexEntry::kBytes;
}

// An index that reaches as far down as `box`, if to make and use one is quicker than to let the
// library pass over what lies above the box and beside it. Otherwise no bytes.
std::vector<uint8_t> index_for_crop(Bytes file, Box box);

// A file as it is saved. The two together are at most an eighth larger than it was.
struct IndexedFile {
  std::vector<uint8_t> recoded;  // the same pixels, or empty if the file stays as it is
  std::vector<uint8_t> index;    // empty for any file but a sound JPEG of some size
};

IndexedFile index_file(Bytes file, int64_t max_pixels);

}  // namespace batchloom::image
