#include "batchloom/gather/image/encoded.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "batchloom/core/memory.h"
#include "batchloom/gather/image/image_error.h"

namespace batchloom::image {
namespace {

constexpr int64_t kTarHeaderBytes = 512;
constexpr int64_t kTarNameBytes = 100;

class File {
 public:
  explicit File(const std::string& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0 || fstat(descriptor_, &status_) != 0) error_ = errno;
  }
  File(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int error() const { return error_; }
  int64_t size() const { return status_.st_size; }

  // Whether all of it was there.
  bool read(int64_t start, std::span<uint8_t> out) {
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

  bool read(int64_t start, int64_t size, Encoded& image) {
    image.memory.reset(new uint8_t[size]);
    const std::span bytes(image.memory.get(), size);
    if (!read(start, bytes)) return false;
    image.bytes = bytes;
    return true;
  }

 private:
  int descriptor_;
  int error_ = 0;
  struct stat status_{};
};

Bytes row_of(const JoinedImages::Strings& strings, int64_t row) {
  const Range own = strings.offsets->find(row).values;
  return Bytes(reinterpret_cast<const uint8_t*>(strings.bytes.data) + own.begin, own.size());
}

}  // namespace

Encoded ListedImages::read(int64_t row) const {
  if (const auto* bytes = std::get_if<Bytes>(&items_[row])) return {*bytes};
  Encoded image{.bytes = {}, .path = &std::get<std::string>(items_[row])};
  File file(*image.path);
  uint8_t start[2];
  if (file.read(0, start) && starts_as_jpeg(start)) file.read(0, file.size(), image);
  return image;
}

std::string ListedImages::name(int64_t row) const {
  const auto* path = std::get_if<std::string>(&items_[row]);
  return path ? *path : std::string();
}

Encoded JoinedImages::read(int64_t row) const {
  return {row_of(images_, row), indexes_ ? row_of(*indexes_, row) : Bytes()};
}

void JoinedImages::read_ahead(Range rows) const {
  if (!images_.bytes.mapped) return;
  images_.offsets->for_each_chunk(rows, [&](int64_t, Range own) {
    batchloom::read_ahead(images_.bytes.data + own.begin, own.size());
  });
}

Encoded TarImages::read(int64_t row) const {
  const auto [start, size, expected] = member(row);
  File file(path_);
  Encoded image;
  uint8_t header[kTarHeaderBytes];
  const bool same = file.read(start - kTarHeaderBytes, header) && digest(header) == expected;
  if (same && file.read(start, size, image)) return image;
  throw ImageError(file.error() != 0 ? std::generic_category().message(file.error())
                                     : "the tar has been cut short or changed since it was listed");
}

// From the member's header, so that no name takes memory until it is needed.
std::string TarImages::name(int64_t row) const {
  const auto [start, size, expected] = member(row);
  uint8_t header[kTarHeaderBytes];
  if (!File(path_).read(start - kTarHeaderBytes, header) || digest(header) != expected) {
    return "the member at byte " + std::to_string(start) + " of " + path_;
  }
  return std::string(header, std::find(header, header + kTarNameBytes, 0)) + " in " + path_;
}

// FNV-1a. Pickles hold its results.
int64_t TarImages::digest(Bytes header) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const uint8_t byte : header) hash = (hash ^ byte) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

}  // namespace batchloom::image
