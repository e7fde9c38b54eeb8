#pragma once

#include <vector>

#include "batchloom/gather/image/jpeg_markers.h"

namespace batchloom::image {

// A JPEG file of its own, whose `box` has the same pixels if it is decoded from `left_edge` on.
struct SplicedJpeg {
  std::vector<uint8_t> file;
  Box box;
  int64_t left_edge = 0;
};

// Joins the stretches of a file's scan that cover `box`, without decoding them. Nothing if the file
// has no index, or if the index cannot be used.
//
// A block codes its DC value as the difference from the block before, which is now another one. So
// each row of units gets an extra unit at its left, which only leads to the value that is expected.
std::optional<SplicedJpeg> splice_jpeg(Bytes file, Bytes index, Box box);

}  // namespace batchloom::image
