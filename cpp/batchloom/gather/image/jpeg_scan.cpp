#include "batchloom/gather/image/jpeg_scan.h"

namespace batchloom::image {
namespace {

// Where in a block each coefficient of a scan belongs: up and down its diagonals in turn.
constexpr auto kZigzag = [] {
  std::array<uint8_t, kCoefficients> places{};
  for (int diagonal = 0, next = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step;
      if (row < 8 && diagonal - row < 8) places[next++] = static_cast<uint8_t>(7 * row + diagonal);
    }
  }
  return places;
}();

}  // namespace

ScanReader::Tables::Tables(const HuffmanTable& dc_table, const HuffmanTable& ac_table)
    : dc(dc_table), ac(ac_table) {
  for (size_t peek = 0; peek < pairs.size(); ++peek) {
    const Symbol first = ac.within(peek, 0);
    if (first.length == 0) continue;
    const Symbol second =
        first.ends_block() ? Symbol{} : ac.within(peek, first.length + first.size());
    const bool both = second.length > 0;
    const Symbol last = both ? second : first;
    const int place =
        (both ? first.coefficients() : 0) + (last.ends_block() ? 1 : last.coefficients());
    const int start = (both ? first.length + first.size() : 0) + last.length;
    const int lead = both ? number_in(uint64_t{peek} << (63 - Symbols::kPeek) << (1 + first.length),
                                      first.size())
                          : 0;
    pairs[peek] = {static_cast<std::int16_t>(lead),
                   static_cast<uint8_t>(both ? first.coefficients() : place),
                   static_cast<uint8_t>(place),
                   static_cast<uint8_t>(last.ends_block() ? kCoefficients : place),
                   static_cast<uint8_t>(start),
                   static_cast<uint8_t>(last.size()),
                   static_cast<uint8_t>(start + last.size())};
  }
}

ScanReader::ScanReader(const JpegLayout& layout) {
  scan_.reserve(layout.scan.size() + kBlockReach);
  append_unstuffed(layout.scan, scan_);
  end_ = 8 * std::ssize(scan_);
  scan_.resize(scan_.size() + kBlockReach);
  tables_.reserve(layout.components.size());
  for (const JpegLayout::Component* last = nullptr; const auto& own : layout.components) {
    if (!last || last->dc_table != own.dc_table || last->ac_table != own.ac_table) {
      tables_.emplace_back(layout.tables[own.dc_table], layout.tables[own.ac_table]);
    }
    components_.push_back({own.blocks, tables_.size() - 1});
    blocks_in_unit_ += own.blocks;
    last = &own;
  }
}

inline bool ScanReader::read_block(Component& component, Block& block) {
  const Tables& tables = tables_[component.tables];
  const uint8_t* const scan = scan_.data();
  uint64_t bits = bits_at(scan, bit_);
  int used = tables.dc.read_dc(bits, component.dc);  // of `bits`: at most 31, which leaves a pair
  if (used == 0) return false;
  block[0] = static_cast<std::int16_t>(component.dc);
  int64_t at = bit_ + used;
  for (size_t last = 0; last < kCoefficients - 1; at += used) {
    const uint64_t next = bits << used;
    const Pair& pair = tables.pairs[next >> (64 - Symbols::kPeek)];
    bits = bits_at(scan, at);  // not needed until the next turn, so that the two loads overlap
    if (const size_t place = last + pair.place; place < kCoefficients) [[likely]] {
      used = pair.bits;
      block[kZigzag[last + pair.lead_place]] = pair.lead;
      block[kZigzag[place]] = static_cast<std::int16_t>(number_in(next << pair.start, pair.size));
      last += pair.advance;
      continue;
    }
    const Symbol symbol = tables.ac.read(bits);
    used = symbol.length + symbol.size();
    last += symbol.ends_block() ? kCoefficients : symbol.coefficients();
    if (symbol.length == 0) return false;
    if (symbol.ends_block()) continue;
    if (last >= kCoefficients) return false;
    block[kZigzag[last]] =
        static_cast<std::int16_t>(number_in(bits << symbol.length, symbol.size()));
  }
  bit_ = at;
  return at <= end_;
}

void ScanReader::read_unit(Block* const* blocks) {
  vectorised([&](auto) BATCHLOOM_INLINE {  // for BMI2's shifts
    Block ignored;
    for (Component& component : components_) {
      for (int number = 0; number < component.blocks && sound_; ++number) {
        sound_ = read_block(component, blocks ? **blocks++ : ignored);
      }
    }
  });
}

}  // namespace batchloom::image
