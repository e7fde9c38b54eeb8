#include "batchloom/gather/image/jpeg_layout.h"

#include <cstring>
#include <numeric>

namespace batchloom::image {
namespace {

int64_t word_at(Bytes bytes, size_t at) { return bytes[at] << 8 | bytes[at + 1]; }

bool read_tables(Bytes body, JpegLayout& layout) {
  while (body.size() > 16) {
    const int kind = body[0] >> 4;
    const int number = body[0] & 15;
    if (kind > 1 || number >= JpegLayout::kTablesOfAKind) return false;
    HuffmanTable& table = layout.tables[kind * JpegLayout::kTablesOfAKind + number];
    std::ranges::copy(body.subspan(1, 16), table.counts.begin());
    const size_t symbols = std::accumulate(table.counts.begin(), table.counts.end(), size_t{0});
    body = body.subspan(17);
    if (symbols > std::min<size_t>(body.size(), 256)) return false;
    table.symbols.assign(body.begin(), body.begin() + symbols);
    body = body.subspan(symbols);
  }
  return body.empty();
}

bool read_components(JpegLayout& layout) {
  if (layout.frame_header.size() < Segment::kStart + 6) return false;
  const Bytes frame = layout.frame_header.subspan(Segment::kStart);
  const Bytes scan = layout.scan_header.subspan(Segment::kStart);
  const size_t count = frame[5];
  if (frame[0] != 8 || (count != 1 && count != 3) || frame.size() != 6 + 3 * count) return false;
  if (scan.size() != 4 + 2 * count || scan[0] != count) return false;
  layout.size = {word_at(frame, 1), word_at(frame, 3)};
  for (size_t i = 0; i < count; ++i) {
    const int across = frame[7 + 3 * i] >> 4;
    const int down = frame[7 + 3 * i] & 15;
    const int dc = scan[2 + 2 * i] >> 4;
    const int ac = scan[2 + 2 * i] & 15;
    if (scan[1 + 2 * i] != frame[6 + 3 * i] || across * down == 0) return false;
    if (std::max(dc, ac) >= JpegLayout::kTablesOfAKind) return false;
    // Alone in its scan, a component has units of one block, whatever its sampling factors.
    const Size blocks = count == 1 ? Size{1, 1} : Size{down, across};
    layout.components.push_back(
        {static_cast<int>(blocks.height * blocks.width), dc, JpegLayout::kTablesOfAKind + ac});
    layout.unit = {std::max(layout.unit.height, 8 * blocks.height),
                   std::max(layout.unit.width, 8 * blocks.width)};
  }
  layout.units = {divide_up(layout.size.height, layout.unit.height),
                  divide_up(layout.size.width, layout.unit.width)};
  return layout.size.height > 0 && layout.size.width > 0;
}

// Up to and with the first 0xFF, or else all.
Bytes through_ff(Bytes bytes) {
  const auto* found = static_cast<const uint8_t*>(std::memchr(bytes.data(), 0xFF, bytes.size()));
  return found ? Bytes(bytes.data(), found + 1) : bytes;
}

}  // namespace

std::optional<std::array<HuffmanCode, 256>> HuffmanTable::codes() const {
  std::array<HuffmanCode, 256> codes{};
  uint32_t next = 0;
  auto symbol = symbols.begin();
  for (int length = 1; length <= 16; ++length, next *= 2) {
    for (int i = 0; i < counts[length - 1]; ++i) codes[*symbol++] = {next++, length};
    if (next >= 1U << length) return {};  // no code may be all ones
  }
  return codes;
}

std::optional<JpegLayout> parse_jpeg(Bytes file) {
  JpegLayout layout;
  Segments segments(file);
  while (const auto segment = segments.next()) {
    switch (const Bytes body = segment->body(); segment->marker()) {
      case kBaselineFrame:
      case kExtendedFrame:
        layout.frame_header = segment->bytes;
        break;
      case kHuffmanTables:
        if (!read_tables(body, layout)) return {};
        break;
      case kQuantisationTables:
      case kJfif:
      case kAdobe:
        layout.colour_segments.push_back(segment->bytes);
        break;
      case kRestartInterval:
        if (body.size() != 2 || word_at(body, 0) != 0) return {};
        break;
      case kScan:
        layout.scan_header = segment->bytes;
        layout.scan = segments.rest();
        return read_components(layout) ? std::optional(std::move(layout)) : std::nullopt;
      default:
        if (segment->marker() != kComment && !segment->of_an_application()) return {};
    }
  }
  return {};
}

int64_t append_unstuffed(Bytes bytes, std::vector<uint8_t>& out) {
  size_t at = 0;
  while (at < bytes.size()) {
    const Bytes run = through_ff(bytes.subspan(at));
    const size_t end = at + run.size();
    const bool marker = end < bytes.size() && bytes[end] != 0;
    out.insert(out.end(), run.begin(), run.end() - marker);
    if (marker) return static_cast<int64_t>(end) - 1;
    at = end + 1;
  }
  return std::ssize(bytes);
}

void append_stuffed(Bytes bytes, std::vector<uint8_t>& out) {
  while (!bytes.empty()) {
    const Bytes run = through_ff(bytes);
    out.insert(out.end(), run.begin(), run.end());
    if (run.back() == 0xFF) out.push_back(0);
    bytes = bytes.subspan(run.size());
  }
}

}  // namespace batchloom::image
