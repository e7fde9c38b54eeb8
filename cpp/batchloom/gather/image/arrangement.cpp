#include "batchloom/gather/image/arrangement.h"

#include <cstring>

namespace batchloom::image {

void Arrangement::reset(Size source) {
  rows_.reset(source.height);
  columns_.reset(source.width);
  fills_.clear();
}

void Arrangement::add(const Pad& pad) {
  const int fill = pad.mode == PadMode::constant ? number_of(pad.fill) : Axis::kNoFill;
  rows_.pad(pad.top, pad.bottom, pad.mode, fill);
  columns_.pad(pad.left, pad.right, pad.mode, fill);
}

void Arrangement::add(const Crop& crop) {
  const int fill = crop.box.within(size()) == crop.box ? Axis::kNoFill : number_of({});
  rows_.crop(crop.box.rows(), fill);
  columns_.crop(crop.box.columns(), fill);
}

int Arrangement::number_of(const Fill& fill) {
  fills_.push_back(fill);
  return static_cast<int>(fills_.size()) - 1;
}

void Arrangement::write(const Pixels& source, Range rows, const Target& target,
                        int64_t bytes) const {
  if (!fills_.empty()) std::memset(target.first, 0, bytes);  // quicker than many narrow margins
  for_each_block(rows, [&](Box box, const Axis::Run& down, const Axis::Run& across, int fill) {
    if (fill == Axis::kNoFill) {
      Pixels block = source.part({down.first, across.first, box.height, box.width});
      block.row_stride *= down.step;
      block.column_stride *= across.step;
      copy_pixels(block, target.from(box));
    } else if (const Colour& colour = fills_[fill].colour; colour != Colour{}) {
      const auto first = as_sample(colour[0], source.sample);
      const bool rgb = source.channels == 3;  // any other image takes the first level
      copy_pixels({rgb ? colour.data() : first.data(), box.size(), source.channels, 0, 0, rgb,
                   source.sample},
                  target.from(box));
    }
  });
}

Image Arrangement::result(const Pixels& source) const {
  Image image(size(), source.channels, source.sample);
  write(source, {0, rows_.size()}, Target::of(image), image.bytes());
  return image;
}

}  // namespace batchloom::image
