#include "batchloom/gather/image/jpeg_index.h"

#include "batchloom/gather/image/image_error.h"
#include "batchloom/gather/image/jpeg.h"
#include "batchloom/gather/image/jpeg_skipper.h"

namespace batchloom::image {
namespace {

constexpr int64_t kClosestEntries = 32;  // pixels; closer ones would save no time
constexpr int64_t kMostBytes = int64_t{1} << 28;
constexpr int64_t kFewestBytesToSkip = 8 << 10;

uint8_t* put_little_endian(int64_t value, int bytes, uint8_t* out) {
  for (int i = 0; i < bytes; ++i) *out++ = static_cast<uint8_t>(value >> 8 * i);
  return out;
}

// With entries for the first `rows` rows of units, and zeros for the rest. No bytes if those rows
// are not sound.
std::vector<uint8_t> index_of(const JpegLayout& layout, int64_t spacing, int64_t rows) {
  std::vector<uint8_t> scan;
  scan.reserve(layout.scan.size() + kBlockReach);
  const int64_t stuffed = append_unstuffed(layout.scan, scan);
  if (stuffed == std::ssize(layout.scan) || layout.scan[stuffed + 1] != kEndOfImage) return {};
  const int64_t end = 8 * std::ssize(scan);
  scan.resize(scan.size() + kBlockReach);

  std::vector<BlockSkipper> skippers;
  skippers.reserve(layout.components.size());
  for (const JpegLayout::Component* last = nullptr; const auto& own : layout.components) {
    if (last && last->dc_table == own.dc_table && last->ac_table == own.ac_table) {
      skippers.push_back(skippers.back());
    } else {
      skippers.emplace_back(layout.tables[own.dc_table], layout.tables[own.ac_table]);
    }
    last = &own;
  }

  std::vector<uint8_t> index(index_bytes(layout.units, spacing));
  uint8_t* out = put_little_endian(spacing, kIndexHeaderBytes, index.data());
  IndexEntry place;
  const auto stuffed_after = [&](int64_t from) {
    const void* found = std::memchr(scan.data() + from, 0xFF, scan.size() - from);
    return found ? static_cast<const uint8_t*>(found) - scan.data() : INT64_MAX;
  };
  int64_t next = stuffed_after(0);
  int64_t zeros = 0;
  const auto put_entry = [&] {
    for (; next < place.bit / 8; ++zeros) next = stuffed_after(next + 1);
    out = put_little_endian(place.bit + 8 * zeros, 4, out);
    for (const int dc : place.dc) out = put_little_endian(dc, 2, out);
  };
  const auto skip_unit = [&] {
    for (size_t i = 0; i < skippers.size(); ++i) {
      for (int block = 0; block < layout.components[i].blocks; ++block) {
        if (!skippers[i].skip(scan.data(), place.bit, place.dc[i]) || place.bit > end) return false;
      }
    }
    return true;
  };
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t first = 0; first < layout.units.width; first += spacing) {
      put_entry();
      for (int64_t unit = first; unit < std::min(first + spacing, layout.units.width); ++unit) {
        if (!skip_unit()) return {};
      }
    }
  }
  put_entry();
  return index;
}

// With entries as close as `room` bytes allow.
std::vector<uint8_t> whole_index(const JpegLayout& layout, int64_t room) {
  int64_t spacing = divide_up(kClosestEntries, layout.unit.width);
  if (layout.units.width <= spacing) return {};
  while (index_bytes(layout.units, spacing) > room) {
    if (++spacing > layout.units.width) return {};
  }
  return index_of(layout, spacing, layout.units.height);
}

}  // namespace

std::vector<uint8_t> index_for_crop(Bytes file, Box box) {
  const auto layout = std::ssize(file) <= kMostBytes ? parse_jpeg(file) : std::nullopt;
  if (!layout || box.empty()) return {};
  const Box wanted = box.widened(kJpegMargin).within(layout->size);
  const int64_t passed = wanted.rows().end * layout->size.width;
  const int64_t bytes_passed = std::ssize(file) * wanted.rows().end / layout->size.height;
  // The crop's own data is then read twice, and the tables take time to make.
  if (2 * wanted.height * wanted.width > passed || bytes_passed < kFewestBytesToSkip) return {};
  return index_of(*layout, divide_up(kClosestEntries, layout->unit.width),
                  divide_up(wanted.rows().end, layout->unit.height));
}

IndexedFile index_file(Bytes file, int64_t max_pixels) {
  if (std::ssize(file) > kMostBytes) return {};
  const int64_t most = std::ssize(file) + std::ssize(file) / 8;
  if (const auto layout = parse_jpeg(file))
    return {{}, whole_index(*layout, most - std::ssize(file))};
  IndexedFile result;
  try {
    const auto header = read_jpeg_header(file);
    if (!header || header->size.height * header->size.width > max_pixels) return {};
    result.recoded = as_baseline_jpeg(file);
  } catch (const ImageError&) {
    return {};  // the error comes again when a batch needs the image
  }
  if (const auto layout = parse_jpeg(result.recoded)) {
    result.index = whole_index(*layout, most - std::ssize(result.recoded));
  }
  return result.index.empty() ? IndexedFile{} : result;
}

}  // namespace batchloom::image
