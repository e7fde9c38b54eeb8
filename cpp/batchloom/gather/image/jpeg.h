// What is asked of the JPEG library. Where it gives nothing, a general decoder must do the work.
#pragma once

#include <vector>

#include "batchloom/gather/image/jpeg_markers.h"

namespace batchloom::image {

// Chroma is interpolated from its neighbours, so a crop equals the full decode only this many
// pixels away from the edges of what was decoded.
constexpr int64_t kJpegMargin = 4;

struct JpegHeader {
  Size size;
  int64_t channels = 0;
  bool has_exif = false;  // or XMP, which can turn an image too
};

// The version of the JPEG library in this build, or null if it has none.
const char* jpeg_library();

// Nothing for another format, for CMYK, or for a file that lacks its end. Throws ImageError.
std::optional<JpegHeader> read_jpeg_header(Bytes file);

// Decodes just `box`, as if the image began at `left_edge`, where a column of blocks begins.
// Nothing for a progressive file that lacks scans, as each version of the library guesses them
// differently. Throws ImageError, also where the library would make pixels up.
std::optional<Image> decode_jpeg(Bytes file, Box box, int64_t channels, int64_t left_edge = 0);

// The same pixels and EXIF data in one scan without restarts, or no bytes. Throws ImageError.
std::vector<uint8_t> as_baseline_jpeg(Bytes file);

}  // namespace batchloom::image
