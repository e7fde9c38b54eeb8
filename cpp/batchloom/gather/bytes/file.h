#pragma once

#include "batchloom/gather/bytes/source.h"

namespace batchloom {

// A file that is open for reading. If it could not be opened, every read fails.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  InputFile(const InputFile&) = delete;
  ~InputFile();

  int error() const { return error_; }  // an `errno`, or 0
  int64_t size() const { return size_; }

  // Both return whether all the bytes were there.
  bool read(int64_t start, std::span<std::uint8_t> out);
  bool read(int64_t start, int64_t size, Encoded& out);

 private:
  int descriptor_ = -1;
  int error_ = 0;
  int64_t size_ = 0;
};

}  // namespace batchloom
