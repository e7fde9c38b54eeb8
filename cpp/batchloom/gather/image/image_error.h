#pragma once

#include <stdexcept>

namespace batchloom::image {

// What is wrong with one image. Whoever knows the image's name turns it into a FileError.
class ImageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace batchloom::image
