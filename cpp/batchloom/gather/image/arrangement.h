#pragma once

#include "batchloom/gather/image/axis.h"
#include "batchloom/gather/image/copy_pixels.h"

namespace batchloom::image {

// Any number of pads, crops and flips, which together take one pass over the pixels.
class Arrangement {
 public:
  void reset(Size source);
  void add(const Pad& pad);
  void add(const Crop& crop);
  void add(const Flip& flip) { (flip.vertical ? rows_ : columns_).flip(); }

  Size size() const { return {rows_.size(), columns_.size()}; }

  // Returns the part of the source that is read, of at least one pixel. From then on, that part is
  // the source.
  Box narrow_source() { return Box::of(rows_.narrow_source(), columns_.narrow_source()); }

  // Whether the narrowed source is the result.
  bool is_identity() const { return rows_.is_straight() && columns_.is_straight(); }

  // Writes these rows of the result, which take all of the target's `bytes`. A fill that is an item
  // is written as its colour.
  void write(const Pixels& source, Range rows, const Target& target, int64_t bytes) const;

  Image result(const Pixels& source) const;

  // Calls `visit` with each box of the result whose fill is an item, and with that fill.
  template <class Visit>
  void for_each_item(const Visit& visit) const {
    if (std::ranges::none_of(fills_, [](const Fill& fill) { return fill.item >= 0; })) return;
    for_each_block({0, rows_.size()}, [&](Box box, const Axis::Run&, const Axis::Run&, int fill) {
      if (fill != Axis::kNoFill && fills_[fill].item >= 0) visit(box, fills_[fill]);
    });
  }

 private:
  int number_of(const Fill& fill);

  // Where a filled row meets a filled column, the later fill shows.
  template <class Visit>
  void for_each_block(Range rows, const Visit& visit) const {
    rows_.for_each_run(rows, [&](const Axis::Run& down, int64_t top) {
      columns_.for_each_run({0, columns_.size()}, [&](const Axis::Run& across, int64_t left) {
        visit(Box{top, left, down.length, across.length}, down, across,
              std::max(down.fill, across.fill));
      });
    });
  }

  Axis rows_;
  Axis columns_;
  std::vector<Fill> fills_;  // in the order in which they came
};

}  // namespace batchloom::image
