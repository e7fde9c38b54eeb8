#include "batchloom/gather/image/jpeg_markers.h"

#include <cstring>
#include <string_view>

namespace batchloom::image {
namespace {

// Pillow reads fields of these without checking that they are there, and takes "MPF" for a stack of
// several images.
bool is_harmless(Bytes body) {
  const std::string_view text(reinterpret_cast<const char*>(body.data()), body.size());
  if (text.starts_with("JFIF") || text.starts_with("Adobe")) return text.size() >= 12;
  if (text.starts_with("ICC_PROFILE")) return text.size() >= 14;
  return !text.starts_with("MPF");
}

// The first marker in coded data that is not a restart, or 0.
int marker_after(Bytes data) {
  while (data.size() >= 2) {
    const auto* found =
        static_cast<const uint8_t*>(std::memchr(data.data(), 0xFF, data.size() - 1));
    if (!found) break;
    const int code = found[1];
    if (code != 0 && (code < kFirstRestart || code > kLastRestart)) return code;
    data = data.subspan(found + 2 - data.data());
  }
  return 0;
}

}  // namespace

std::optional<Segment> Segments::next() {
  if (rest_.size() < Segment::kStart || rest_[0] != 0xFF) return {};
  const size_t size = 2 + (rest_[2] << 8 | rest_[3]);
  if (size < Segment::kStart || size > rest_.size()) return {};
  const Segment segment{rest_.first(size)};
  rest_ = rest_.subspan(size);
  return segment;
}

bool is_plain_jpeg(Bytes file) {
  bool progressive = false;
  Segments segments(file);
  while (const auto segment = segments.next()) {
    switch (const Bytes body = segment->body(); segment->marker()) {
      case kBaselineFrame:
      case kExtendedFrame:
      case kProgressiveFrame:
        progressive = segment->marker() == kProgressiveFrame;
        if (body.empty() || body[0] != 8) return false;  // bits in a sample
        break;
      case kHuffmanTables:
      case kQuantisationTables:
      case kRestartInterval:
      case kComment:
        break;
      case kScan:  // any crop reads all scans of a progressive file, as Pillow does
        return progressive || marker_after(segments.rest()) == kEndOfImage;
      default:
        if (!segment->of_an_application() || !is_harmless(body)) return false;
    }
  }
  return false;
}

}  // namespace batchloom::image
