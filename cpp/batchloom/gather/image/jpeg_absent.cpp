// For builds without libjpeg-turbo, which leave every file to the general decoder.
#include "batchloom/gather/image/jpeg.h"

namespace batchloom {

const char* jpeg_library() { return nullptr; }

bool crop_jpeg(const std::string&, const CropOptions&, DecodeOptions, Key, std::byte*) {
  return false;
}

}  // namespace batchloom
