// For builds without libjpeg-turbo, which leave every file to the general decoder.
#include "batchloom/gather/image/jpeg.h"

namespace batchloom::image {

const char* jpeg_library() { return nullptr; }

std::optional<JpegHeader> read_jpeg_header(Bytes) { return {}; }

std::optional<Image> decode_jpeg(Bytes, Box, int64_t, int64_t) { return {}; }

std::vector<uint8_t> as_baseline_jpeg(Bytes) { return {}; }

}  // namespace batchloom::image
