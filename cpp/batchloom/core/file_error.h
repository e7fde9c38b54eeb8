#pragma once

#include <stdexcept>
#include <string>

namespace batchloom {

// A file that cannot be used. Python sees an OSError.
class FileError : public std::runtime_error {
 public:
  FileError(const std::string& path, const std::string& reason)
      : std::runtime_error("cannot read " + path + ": " + reason) {}
};

}  // namespace batchloom
