#include "batchloom/gather/image/jpeg_splice.h"

#include "batchloom/gather/image/bits.h"
#include "batchloom/gather/image/jpeg.h"
#include "batchloom/gather/image/jpeg_index.h"

namespace batchloom::image {
namespace {

constexpr int kDcSizes = 12;
constexpr int kEndOfBlock = 0;
constexpr int64_t kWidestJpeg = 65500;
constexpr int64_t kSizeInFrameHeader = 5;

using Codes = std::array<HuffmanCode, kDcSizes>;
using AllCodes = std::array<Codes, 2 * JpegLayout::kTablesOfAKind>;

int64_t little_endian(Bytes bytes) {
  int64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) value |= int64_t{bytes[i]} << 8 * i;
  return value;
}

IndexEntry entry_at(Bytes index, int64_t number) {
  const Bytes own = index.subspan(kIndexHeaderBytes + number * IndexEntry::kBytes);
  const auto dc = [&](int i) {
    return static_cast<std::int16_t>(little_endian(own.subspan(4 + 2 * i, 2)));
  };
  return {little_endian(own.first(4)), {dc(0), dc(1), dc(2)}};
}

// An optimised table lacks the symbols that its file does not use. Those that the extra units need
// get the longest codes, which come last and so change no other.
std::optional<AllCodes> complete_tables(JpegLayout& layout) {
  AllCodes all{};
  for (size_t number = 0; number < all.size(); ++number) {
    HuffmanTable& table = layout.tables[number];
    if (table.symbols.empty()) continue;
    const int needed = number < JpegLayout::kTablesOfAKind ? kDcSizes : kEndOfBlock + 1;
    for (int symbol = 0; symbol < needed; ++symbol) {
      if (std::ranges::find(table.symbols, symbol) != table.symbols.end()) continue;
      table.symbols.push_back(static_cast<uint8_t>(symbol));
      if (++table.counts.back() == 0 || table.symbols.size() > 256) return {};
    }
    const auto codes = table.codes();
    if (!codes) return {};
    std::copy_n(codes->begin(), kDcSizes, all[number].begin());
  }
  return all;
}

// A unit of flat blocks that takes the DC values from those of one entry to those of another.
bool put_extra_unit(const JpegLayout& layout, const AllCodes& codes, const IndexEntry& from,
                    const IndexEntry& to, BitWriter& scan) {
  for (size_t i = 0; i < layout.components.size(); ++i) {
    const auto [blocks, dc, ac] = layout.components[i];
    for (int block = 0; block < blocks; ++block) {
      const int difference = block == 0 ? to.dc[i] - from.dc[i] : 0;
      const auto size = static_cast<int>(std::bit_width<unsigned>(std::abs(difference)));
      const HuffmanCode end = codes[ac][kEndOfBlock];
      if (size >= kDcSizes || codes[dc][size].length == 0 || end.length == 0) return false;
      scan.put(codes[dc][size].bits, codes[dc][size].length);
      if (size > 0) scan.put((difference - (difference < 0)) & ((1 << size) - 1), size);
      scan.put(end.bits, end.length);
    }
  }
  return true;
}

bool put_stretch(Bytes stuffed, Range bits, std::vector<uint8_t>& scratch, BitWriter& scan) {
  if (bits.size() <= 0 || bits.end / 8 >= std::ssize(stuffed)) return false;
  const Bytes whole = stuffed.subspan(bits.begin / 8, bits.end / 8 - bits.begin / 8);
  scratch.clear();
  if (append_unstuffed(whole, scratch) != std::ssize(whole)) return false;
  const int64_t end = 8 * std::ssize(scratch) + bits.end % 8;
  scratch.resize(scratch.size() + 1 + kBitsSlack, stuffed[bits.end / 8]);
  scan.copy(scratch.data(), {bits.begin % 8, end});
  return true;
}

std::vector<uint8_t> file_of(const JpegLayout& layout, Size size, Bytes scan) {
  std::vector<uint8_t> file;
  file.reserve(scan.size() + scan.size() / 32 + 2048);
  const auto append = [&](Bytes bytes) { file.insert(file.end(), bytes.begin(), bytes.end()); };
  const auto append_word = [&](size_t word) {
    file.push_back(static_cast<uint8_t>(word >> 8));
    file.push_back(static_cast<uint8_t>(word));
  };
  append_word(0xFFD8);
  for (const Bytes segment : layout.colour_segments) append(segment);
  append(layout.frame_header.first(kSizeInFrameHeader));
  append_word(size.height);
  append_word(size.width);
  append(layout.frame_header.subspan(kSizeInFrameHeader + 4));
  for (int number = 0; number < std::ssize(layout.tables); ++number) {
    const auto& [counts, symbols] = layout.tables[number];
    if (symbols.empty()) continue;
    append_word(0xFFC4);
    append_word(3 + counts.size() + symbols.size());
    const auto [kind, own] = std::div(number, JpegLayout::kTablesOfAKind);
    file.push_back(static_cast<uint8_t>(kind << 4 | own));
    append(counts);
    append(symbols);
  }
  append(layout.scan_header);
  append_stuffed(scan, file);
  append_word(0xFFD9);
  return file;
}

}  // namespace

std::optional<SplicedJpeg> splice_jpeg(Bytes file, Bytes index, Box box) {
  if (std::ssize(index) < kIndexHeaderBytes || box.empty()) return {};
  auto layout = parse_jpeg(file);
  const int64_t spacing = little_endian(index.first(kIndexHeaderBytes));
  if (!layout || spacing == 0 || std::ssize(index) != index_bytes(layout->units, spacing))
    return {};
  const auto codes = complete_tables(*layout);
  const Size unit = layout->unit;
  if (!codes || box.size() == layout->size || layout->size.width + unit.width > kWidestJpeg)
    return {};

  const Box wanted = box.widened(kJpegMargin).within(layout->size);
  const int64_t stride = spacing * unit.width;
  const Range rows{wanted.top / unit.height, divide_up(wanted.rows().end, unit.height)};
  const Range entries{wanted.left / stride, divide_up(wanted.columns().end, stride)};
  const int64_t entries_in_a_row = divide_up(layout->units.width, spacing);

  BitWriter scan;
  std::vector<uint8_t> scratch;
  IndexEntry last;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const IndexEntry first = entry_at(index, row * entries_in_a_row + entries.begin);
    if (!put_extra_unit(*layout, *codes, last, first, scan)) return {};
    last = entry_at(index, row * entries_in_a_row + entries.end);
    if (!put_stretch(layout->scan, {first.bit, last.bit}, scratch, scan)) return {};
  }

  Box covered = Box::of({rows.begin * unit.height, rows.end * unit.height},
                        {entries.begin * stride, entries.end * stride})
                    .within(layout->size);
  covered.left -= unit.width;
  covered.width += unit.width;
  return SplicedJpeg{file_of(*layout, covered.size(), scan.finish()), box.relative_to(covered),
                     unit.width};
}

}  // namespace batchloom::image
