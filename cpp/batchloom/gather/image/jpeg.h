#pragma once

#include <string>

#include "batchloom/gather/image/crop.h"

namespace batchloom {

struct DecodeOptions {
  int64_t max_pixels = 0;
  bool apply_exif = false;
};

// The version of the JPEG library in this build, or null if it has none.
const char* jpeg_library();

// Decodes just the crop of a JPEG file and writes it. Returns false, having written nothing, for a
// file that a general decoder must handle: another format, CMYK, EXIF data that is to be applied,
// or one that cannot be opened or lacks its end.
bool crop_jpeg(const std::string& path, const CropOptions& options, DecodeOptions decoding, Key key,
               std::byte* out);

}  // namespace batchloom
