#include "batchloom/compat/torchvision/painter.h"

namespace batchloom::torchvision {

void Painter::apply(const Pad& move) {
  rows_.pad(move.top, move.bottom, move.mode, move.fill);
  columns_.pad(move.left, move.right, move.mode, move.fill);
}

void Painter::apply(const Crop& move) {
  rows_.crop(move.top, move.size.height);
  columns_.crop(move.left, move.size.width);
}

void Painter::apply(const Flip& move) { (move.vertical ? rows_ : columns_).flip(); }

void Painter::find_runs() {
  runs_.clear();
  for (int64_t column = 0; column < columns_.size(); column += runs_.back().length) {
    Run run{1, columns_[column], 0};
    if (run.first >= 0 && column + 1 < columns_.size()) run.step = columns_[column + 1] - run.first;
    for (; column + run.length < columns_.size(); ++run.length) {
      const int64_t next = columns_[column + run.length];
      if (next != run.first + run.length * run.step || (next < 0) != (run.first < 0)) break;
    }
    runs_.push_back(run);
  }
}

template <class Item>
void Painter::write(const Picture& picture, const Palette& palette, Item* out) const {
  for (int64_t channel = 0; channel < palette.channels; ++channel) {
    const Item* items =
        reinterpret_cast<const Item*>(palette.items.data()) + channel * palette.length;
    const std::uint8_t* plane = picture.first + channel * picture.channel_stride;
    for (int64_t position = 0; position < rows_.size(); ++position) {
      const int64_t row = rows_[position];
      for (const auto [length, first, step] : runs_) {
        if (const int64_t fill = std::min(row, first); fill < 0) {
          std::fill_n(out, length, items[Palette::kLevels + ~fill]);
        } else {
          const std::uint8_t* in = plane + row * picture.row_stride + first * picture.column_stride;
          const int64_t stride = step * picture.column_stride;
#pragma GCC unroll 4
          for (int64_t i = 0; i < length; ++i) out[i] = items[in[i * stride]];
        }
        out += length;
      }
    }
  }
}

void Painter::paint(const Picture& picture, std::span<const Move> moves, const Palette& palette,
                    std::byte* out) {
  rows_.reset(picture.size.height);
  columns_.reset(picture.size.width);
  for (const Move& move : moves) std::visit([this](const auto& each) { apply(each); }, move);
  find_runs();
  switch (palette.item_bytes) {
    case 1:
      return write(picture, palette, reinterpret_cast<std::uint8_t*>(out));
    case 2:
      return write(picture, palette, reinterpret_cast<std::uint16_t*>(out));
    case 4:
      return write(picture, palette, reinterpret_cast<uint32_t*>(out));
    default:
      return write(picture, palette, reinterpret_cast<uint64_t*>(out));
  }
}

}  // namespace batchloom::torchvision
