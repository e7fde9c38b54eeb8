#pragma once

#include "batchloom/gather/image/canvas.h"

namespace batchloom::image {

// Carries out the operations of one image after another, and keeps its working memory between them.
// It reads and works on only what shows in the end.
class Painter {
 public:
  // Returns the part of the source that is needed. The operations must outlast `paint`.
  Box plan(const Operations& operations, Sample sample = Sample::uint8);

  // `pixels` are those of that part. Throws ImageError for pixels that the canvas cannot hold.
  void paint(Pixels pixels, const Canvas& canvas) const;

 private:
  // Pads, crops and flips, and the resize or effect that follows them in every stage but the last.
  struct Stage {
    Arrangement arrangement;
    const Effect* effect = nullptr;
    const Resize* resize = nullptr;
    bool vertical_first = false;
    std::optional<Taps> row_taps;
    std::optional<Taps> column_taps;
    Box shown;  // the part of what it makes that the next stage reads

    // Leaves out all that the box `wanted` of its result does not depend on.
    void narrow(Box wanted, Sample sample);
  };

  Stage& last() { return stages_[stage_count_ - 1]; }
  void begin_stage(Size size);
  void add(const Resize& resize);
  void add(const Effect& effect);
  void add(const Erase&) {}
  void add(const auto& move) { last().arrangement.add(move); }

  std::span<const Operation> operations_;
  std::vector<Stage> stages_;
  int64_t stage_count_ = 0;  // in use
};

}  // namespace batchloom::image
