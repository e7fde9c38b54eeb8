#pragma once

#include <span>

#include "batchloom/compat/torchvision/axis.h"

namespace batchloom::torchvision {

// What the transforms make of each byte, and then of each fill, in each channel.
struct Palette {
  static constexpr int64_t kLevels = 256;

  int64_t channels = 0;
  int64_t length = 0;
  int64_t item_bytes = 0;
  std::vector<std::byte> items;
};

// A borrowed image of bytes.
struct Picture {
  const std::uint8_t* first = nullptr;
  Size size;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t channel_stride = 0;
};

// Carries out the moves of one image after another, and keeps its working memory between them.
class Painter {
 public:
  // Writes the image channels first.
  void paint(const Picture& picture, std::span<const Move> moves, const Palette& palette,
             std::byte* out);

 private:
  // Columns whose sources are evenly spaced, or which have one fill.
  struct Run {
    int64_t length;
    int64_t first;  // as in an `Axis`
    int64_t step;
  };

  void apply(const Pad& move);
  void apply(const Crop& move);
  void apply(const Flip& move);
  void find_runs();
  template <class Item>
  void write(const Picture& picture, const Palette& palette, Item* out) const;

  Axis rows_;
  Axis columns_;
  std::vector<Run> runs_;
};

}  // namespace batchloom::torchvision
