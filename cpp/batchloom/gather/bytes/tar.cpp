#include "batchloom/gather/bytes/tar.h"

#include <algorithm>
#include <system_error>

#include "batchloom/core/data_error.h"
#include "batchloom/gather/bytes/file.h"

namespace batchloom {
namespace {

constexpr int64_t kHeaderBytes = 512;
constexpr int64_t kNameBytes = 100;

}  // namespace

Encoded TarBytes::read(int64_t row, Bytes /*signature*/) const {
  const auto [start, size, expected] = member(row);
  InputFile file(path_);
  Encoded encoded;
  std::uint8_t header[kHeaderBytes];
  const bool same = file.read(start - kHeaderBytes, header) && digest(header) == expected;
  if (same && file.read(start, size, encoded)) return encoded;
  throw FileError(name(row), file.error() != 0
                                 ? std::generic_category().message(file.error())
                                 : "the tar has been cut short or changed since it was listed");
}

// From the member's header, so that no name takes memory until it is needed.
std::string TarBytes::name(int64_t row) const {
  const auto [start, size, expected] = member(row);
  std::uint8_t header[kHeaderBytes];
  if (!InputFile(path_).read(start - kHeaderBytes, header) || digest(header) != expected) {
    return "the member at byte " + std::to_string(start) + " of " + path_;
  }
  return std::string(header, std::find(header, header + kNameBytes, 0)) + " in " + path_;
}

// FNV-1a. Pickles hold its results.
int64_t TarBytes::digest(Bytes header) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const std::uint8_t byte : header) hash = (hash ^ byte) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

}  // namespace batchloom
