#pragma once

#include <stdexcept>
#include <string>

namespace batchloom {

// One batch cannot be made, because of the caller's data. The pass goes on with the next batch,
// which it does after no other C++ exception.
class DataError : public std::runtime_error {
 public:
  enum class Kind { value, index, file };  // ValueError, IndexError and OSError in Python

  DataError(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

class FileError : public DataError {
 public:
  FileError(const std::string& path, const std::string& reason)
      : DataError(Kind::file, "cannot read " + path + ": " + reason) {}
};

}  // namespace batchloom
