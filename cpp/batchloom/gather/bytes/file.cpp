#include "batchloom/gather/bytes/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace batchloom {

InputFile::InputFile(const std::string& path) {
  if (path.find('\0') != std::string::npos) {  // the system would open another file
    error_ = EINVAL;
    return;
  }
  descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) error_ = errno;
  size_ = status.st_size;
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool InputFile::read(int64_t start, std::span<std::uint8_t> out) {
  while (!out.empty() && error_ == 0) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), start);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) error_ = errno;
    if (count < 0) continue;
    start += count;
    out = out.subspan(count);
  }
  return out.empty();
}

bool InputFile::read(int64_t start, int64_t size, Encoded& out) {
  out.memory.reset(new std::uint8_t[size]);
  const std::span bytes(out.memory.get(), size);
  if (!read(start, bytes)) return false;
  out.bytes = bytes;
  return true;
}

}  // namespace batchloom
