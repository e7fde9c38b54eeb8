#include "batchloom/gather/image/canvas.h"

#include <cstring>
#include <string>

#include "batchloom/gather/image/image_error.h"

namespace batchloom::image {
namespace {

constexpr int64_t kBandBytes = 16 << 10;  // of levels, which stay in the first cache

// Copies `count` items, which `item_at` points to, to places `step` bytes apart.
template <class ItemAt>
void write_items(int64_t item_bytes, int64_t count, int64_t step, const ItemAt& item_at,
                 std::byte* out) {
  const auto write = [&]<size_t kBytes>(VectorBytes<kBytes>) {
    for (int64_t x = 0; x < count; ++x) std::memcpy(out + x * step, item_at(x), kBytes);
  };
  if (item_bytes == 1) write(VectorBytes<1>{});
  if (item_bytes == 2) write(VectorBytes<2>{});
  if (item_bytes == 4) write(VectorBytes<4>{});
  if (item_bytes == 8) write(VectorBytes<8>{});
}

}  // namespace

void Canvas::write(const Pixels& pixels, const Arrangement& arrangement) const {
  const int64_t channels = palette_.channels();
  if (pixels.channels != channels) {
    throw ImageError("its number of channels is " + std::to_string(pixels.channels) +
                     ", but the column's is " + std::to_string(channels) +
                     "; use mode='RGB' or mode='L' for images of several kinds");
  }
  if (bytes_of(pixels.sample) > 1) {
    palette_.convert_wide(arrangement.result(pixels).pixels(), memory_);
  } else if (palette_.is_identity()) {
    const Target target = target_at(reinterpret_cast<uint8_t*>(memory_), size_.height);
    arrangement.write(pixels, {0, size_.height}, target, size_.height * size_.width * channels);
  } else {
    write_bands(pixels, arrangement);
  }
  arrangement.for_each_item([&](Box box, const Fill& fill) { erase({box, fill}); });
}

// Lays out a band of rows as bytes, and then converts it in long runs.
void Canvas::write_bands(const Pixels& pixels, const Arrangement& arrangement) const {
  const int64_t channels = pixels.channels;
  const int64_t row_bytes = size_.width * channels;
  const int64_t band_rows = std::max<int64_t>(kBandBytes / row_bytes, 1);
  alignas(64) uint8_t small[kBandBytes];
  std::vector<uint8_t> large(row_bytes > kBandBytes ? row_bytes : 0);
  uint8_t* const band = large.empty() ? small : large.data();
  for (int64_t top = 0; top < size_.height; top += band_rows) {
    const int64_t rows = std::min(band_rows, size_.height - top);
    const int64_t count = rows * size_.width;
    arrangement.write(pixels, {top, top + rows}, target_at(band, rows), rows * row_bytes);
    if (channels_last_ && channels > 1) {
      palette_.convert_pixels(band, count, at(0, top, 0));
      continue;
    }
    for (int64_t channel = 0; channel < channels; ++channel) {
      palette_.convert(band + channel * count, count, channel, at(channel, top, 0));
    }
  }
}

void Canvas::erase(const Erase& erase) const {
  const auto& [box, fill, noise, given] = erase;
  const int64_t channels = palette_.channels();
  const int64_t bytes = palette_.item_bytes();
  const int64_t step = channels_last_ ? channels * bytes : bytes;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const uint8_t level = fill.colour[channels == 3 ? channel : 0];
    const std::byte* items = palette_.item(channel, 0);
    const std::byte* item =
        palette_.item(channel, fill.item < 0 ? level : Palette::kLevels + fill.item);
    for (int64_t y = 0; y < box.height; ++y) {
      std::byte* out = at(channel, box.top + y, box.left);
      if (!given.empty()) {
        const std::byte* row = given.data() + (channel * box.height + y) * box.width * bytes;
        write_items(bytes, box.width, step, [&](int64_t x) { return row + x * bytes; }, out);
      } else if (noise) {
        const Key row = noise->child(channel * box.height + y);
        const auto random = [&](int64_t x) { return items + (row.word(x) >> 56) * bytes; };
        write_items(bytes, box.width, step, random, out);
      } else {
        write_items(bytes, box.width, step, [item](int64_t) { return item; }, out);
      }
    }
  }
}

// For so many rows of bytes, in the canvas's order.
Target Canvas::target_at(uint8_t* first, int64_t rows) const {
  const int64_t channels = palette_.channels();
  return channels_last_ ? Target{first, size_.width * channels, channels, 1}
                        : Target{first, size_.width, 1, rows * size_.width};
}

std::byte* Canvas::at(int64_t channel, int64_t row, int64_t column) const {
  const Target items = target_at(nullptr, size_.height);
  const int64_t place =
      channel * items.channel_stride + row * items.row_stride + column * items.column_stride;
  return memory_ + place * palette_.item_bytes();
}

}  // namespace batchloom::image
