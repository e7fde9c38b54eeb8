#include "batchloom/compat/torchvision/plain_jpeg.h"

#include <cstring>
#include <string_view>

namespace batchloom::torchvision {
namespace {

using image::Bytes;

// The second bytes of markers, from table B.1 of ITU-T T.81.
enum Marker : std::uint8_t {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kProgressive = 0xC2,
  kHuffmanTables = 0xC4,
  kFirstRestart = 0xD0,
  kLastRestart = 0xD7,
  kEnd = 0xD9,
  kScan = 0xDA,
  kQuantisationTables = 0xDB,
  kRestartInterval = 0xDD,
  kFirstApplication = 0xE0,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

// Pillow reads fields of these without checking that they are there, and takes "MPF" for a stack of
// several images.
bool is_harmless(Bytes segment) {
  const std::string_view text(reinterpret_cast<const char*>(segment.data()), segment.size());
  if (text.starts_with("JFIF") || text.starts_with("Adobe")) return text.size() >= 12;
  if (text.starts_with("ICC_PROFILE")) return text.size() >= 14;
  return !text.starts_with("MPF");
}

// The first marker in coded data that is not a restart, or 0.
int marker_after(Bytes data) {
  while (data.size() >= 2) {
    const auto* found =
        static_cast<const std::uint8_t*>(std::memchr(data.data(), 0xFF, data.size() - 1));
    if (!found) break;
    const int code = found[1];
    if (code != 0 && (code < kFirstRestart || code > kLastRestart)) return code;
    data = data.subspan(found + 2 - data.data());
  }
  return 0;
}

}  // namespace

bool is_plain_jpeg(Bytes file) {
  if (!image::starts_as_jpeg(file)) return false;
  bool progressive = false;
  for (Bytes rest = file.subspan(2); rest.size() >= 4 && rest[0] == 0xFF;) {
    const int code = rest[1];
    const size_t length = rest[2] << 8 | rest[3];
    if (length < 2 || length + 2 > rest.size()) break;
    const Bytes segment = rest.subspan(4, length - 2);
    rest = rest.subspan(length + 2);
    // All scans of a progressive file are read for any crop, so the library sees what Pillow does.
    if (code == kScan) return progressive || marker_after(rest) == kEnd;
    if (code == kBaseline || code == kExtended || code == kProgressive) {
      progressive = code == kProgressive;
      if (segment.empty() || segment[0] != 8) break;  // bits in a sample
    } else if (code >= kFirstApplication && code <= kLastApplication) {
      if (!is_harmless(segment)) break;
    } else if (code != kHuffmanTables && code != kQuantisationTables && code != kRestartInterval &&
               code != kComment) {
      break;
    }
  }
  return false;
}

}  // namespace batchloom::torchvision
