#include "batchloom/gather/image/jpeg_index.h"

#include "batchloom/gather/image/bits.h"
#include "batchloom/gather/image/image_error.h"
#include "batchloom/gather/image/jpeg.h"

namespace batchloom::image {
namespace {

constexpr int64_t kClosestEntries = 32;  // pixels; closer ones would save no time
constexpr int64_t kMostBytes = int64_t{1} << 28;
constexpr int kMostDc = 1023;  // so that any two differ by a number that a scan can hold
constexpr int kEndOfImage = 0xD9;
constexpr int64_t kMostBytesInABlock = 64 * 4;

// Finds the symbol with which some bits begin.
class SymbolReader {
 public:
  struct Symbol {
    uint8_t value = 0;
    uint8_t length = 0;  // of its code, or 0 if there is none
  };

  explicit SymbolReader(const HuffmanTable& table) {
    const auto codes = table.codes();
    for (int value = 0; codes && value < 256; ++value) {
      const auto [bits, length] = (*codes)[value];
      const Symbol symbol{static_cast<uint8_t>(value), static_cast<uint8_t>(length)};
      if (length > kShort) {
        long_.emplace_back(bits, symbol);
      } else if (length > 0) {
        std::fill_n(&short_[bits << (kShort - length)], 1 << (kShort - length), symbol);
      }
    }
  }

  Symbol read(uint64_t bits) const {
    const Symbol symbol = short_[bits >> (64 - kShort)];
    if (symbol.length > 0) return symbol;
    for (const auto& [code, other] : long_) {
      if (bits >> (64 - other.length) == code) return other;
    }
    return {};
  }

 private:
  static constexpr int kShort = 12;

  std::array<Symbol, 1 << kShort> short_{};
  std::vector<std::pair<uint32_t, Symbol>> long_;
};

// Moves past one block and updates its component's DC value. Returns whether the block is sound.
bool skip_block(const uint8_t* scan, const SymbolReader& dc_symbols, const SymbolReader& ac_symbols,
                int64_t& bit, int& dc) {
  const uint64_t bits = bits_at(scan, bit);
  const auto [size, length] = dc_symbols.read(bits);
  if (length == 0 || size > 11) return false;
  if (size > 0) {
    const auto difference = static_cast<int>(bits << length >> (64 - size));
    dc += difference >> (size - 1) ? difference : difference + 1 - (1 << size);
  }
  int64_t at = bit + length + size;
  int coefficient = 1;
  while (coefficient < 64) {
    const auto symbol = ac_symbols.read(bits_at(scan, at));
    if (symbol.length == 0) return false;
    at += symbol.length + (symbol.value & 15);  // the low bits are a size, the high ones a run
    if ((symbol.value & 15) == 0 && symbol.value != 0xF0) break;
    coefficient += (symbol.value >> 4) + 1;
  }
  bit = at;
  return coefficient <= 64 && dc >= -kMostDc - 1 && dc <= kMostDc;
}

void append_little_endian(int64_t value, int bytes, std::vector<uint8_t>& out) {
  for (int i = 0; i < bytes; ++i) out.push_back(static_cast<uint8_t>(value >> 8 * i));
}

// No bytes if there is no room for an index, or if the scan is not sound.
std::vector<uint8_t> index_of(const JpegLayout& layout, int64_t room) {
  int64_t spacing = divide_up(kClosestEntries, layout.unit.width);
  if (layout.units.width <= spacing) return {};
  while (index_bytes(layout.units, spacing) > room) {
    if (++spacing > layout.units.width) return {};
  }
  std::vector<uint8_t> scan;
  const int64_t stuffed = append_unstuffed(layout.scan, scan);
  if (stuffed == std::ssize(layout.scan) || layout.scan[stuffed + 1] != kEndOfImage) return {};
  const int64_t end = 8 * std::ssize(scan);
  scan.resize(scan.size() + kMostBytesInABlock + kBitsSlack);
  const std::vector<SymbolReader> symbols(layout.tables.begin(), layout.tables.end());

  std::vector<uint8_t> index;
  append_little_endian(spacing, kIndexHeaderBytes, index);
  IndexEntry place;
  int64_t counted = 0;  // bytes of `scan`
  int64_t zeros = 0;    // that were stuffed among them
  const auto append_entry = [&] {
    zeros += std::count(scan.begin() + counted, scan.begin() + place.bit / 8, 0xFF);
    counted = place.bit / 8;
    append_little_endian(place.bit + 8 * zeros, 4, index);
    for (const int dc : place.dc) append_little_endian(dc, 2, index);
  };
  for (int64_t unit = 0; unit < layout.units.height * layout.units.width; ++unit) {
    if (unit % layout.units.width % spacing == 0) append_entry();
    for (size_t i = 0; i < layout.components.size(); ++i) {
      const auto [blocks, dc, ac] = layout.components[i];
      for (int block = 0; block < blocks; ++block) {
        if (!skip_block(scan.data(), symbols[dc], symbols[ac], place.bit, place.dc[i])) return {};
        if (place.bit > end) return {};
      }
    }
  }
  append_entry();
  return index;
}

}  // namespace

IndexedFile index_file(Bytes file, int64_t max_pixels) {
  if (std::ssize(file) > kMostBytes) return {};
  const int64_t most = std::ssize(file) + std::ssize(file) / 8;
  if (const auto layout = parse_jpeg(file)) return {{}, index_of(*layout, most - std::ssize(file))};
  IndexedFile result;
  try {
    const auto header = read_jpeg_header(file);
    if (!header || header->size.height * header->size.width > max_pixels) return {};
    result.recoded = as_baseline_jpeg(file);
  } catch (const ImageError&) {
    return {};  // the error comes again when a batch needs the image
  }
  if (const auto layout = parse_jpeg(result.recoded)) {
    result.index = index_of(*layout, most - std::ssize(result.recoded));
  }
  return result.index.empty() ? IndexedFile{} : result;
}

}  // namespace batchloom::image
