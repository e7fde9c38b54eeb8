#pragma once

#include <optional>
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
  std::vector<std::uint8_t> plain_fills;  // by fill and channel, for those that a resize may read
};

// Carries out the moves of one image after another, and keeps its working memory between them.
// It reads and resizes only what shows in the end.
class Painter {
 public:
  void plan(Size source, std::span<const Move> moves);

  // The part of the source that the plan needs.
  image::Box region() const { return region_; }

  // Writes the image channels first, given the pixels of the region.
  void paint(image::Pixels pixels, const Palette& palette, std::byte* out);

 private:
  // Pads, crops and flips, and the resize that follows them in every stage but the last.
  struct Stage {
    Axis rows;
    Axis columns;
    Resize resize;
    bool vertical_first = false;
    std::optional<image::Taps> row_taps;
    std::optional<image::Taps> column_taps;
  };

  // Columns whose sources are evenly spaced, or which have one fill.
  struct Run {
    int64_t length;
    int64_t first;  // as in an `Axis`
    int64_t step;
  };

  void begin_stage(Size size);
  void apply(const Pad& move);
  void apply(const Crop& move);
  void apply(const Flip& move);
  void apply(const Resize& move);
  Stage& last() { return stages_[stage_count_ - 1]; }
  static image::Image rearranged(const image::Pixels& pixels, const Stage& stage,
                                 const Palette& palette);
  void find_runs(const Axis& columns);
  template <class Item>
  void write(const image::Pixels& pixels, const Axis& rows, const Palette& palette,
             Item* out) const;

  std::vector<Stage> stages_;
  int64_t stage_count_ = 0;  // in use
  image::Box region_;
  std::vector<Run> runs_;
};

}  // namespace batchloom::torchvision
