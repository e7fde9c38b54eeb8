// The segments of a JPEG file's header, as ITU-T T.81 defines them.
#pragma once

#include <array>
#include <optional>

#include "batchloom/gather/bytes/source.h"
#include "batchloom/gather/image/pixels.h"

namespace batchloom::image {

constexpr std::array<uint8_t, 2> kJpegSignature{0xFF, 0xD8};

inline bool starts_as_jpeg(Bytes file) {
  return file.size() >= 2 && std::ranges::equal(file.first(2), kJpegSignature);
}

// The second bytes of markers, from table B.1.
enum Marker : uint8_t {
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
  kProgressiveFrame = 0xC2,
  kHuffmanTables = 0xC4,
  kFirstRestart = 0xD0,
  kLastRestart = 0xD7,
  kEndOfImage = 0xD9,
  kScan = 0xDA,
  kQuantisationTables = 0xDB,
  kRestartInterval = 0xDD,
  kJfif = 0xE0,  // the first that is left to applications
  kAdobe = 0xEE,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

struct Segment {
  static constexpr size_t kStart = 4;  // a marker and a length

  Bytes bytes;

  int marker() const { return bytes[1]; }
  Bytes body() const { return bytes.subspan(kStart); }
  bool of_an_application() const { return marker() >= kJfif && marker() <= kLastApplication; }
};

// Walks a file from one segment to the next.
class Segments {
 public:
  explicit Segments(Bytes file) : rest_(starts_as_jpeg(file) ? file.subspan(2) : Bytes()) {}

  // Nothing unless a whole segment comes next.
  std::optional<Segment> next();

  // All that follows the latest segment.
  Bytes rest() const { return rest_; }

 private:
  Bytes rest_;
};

// Whether a file's markers, up to its end, are ones on which Pillow and the JPEG library agree.
// Pillow parses the header itself and reads the whole scan, so it notices faults that decoding a
// crop would not.
bool is_plain_jpeg(Bytes file);

}  // namespace batchloom::image
