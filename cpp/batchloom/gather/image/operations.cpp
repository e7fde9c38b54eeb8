#include "batchloom/gather/image/operations.h"

namespace batchloom::image {

bool Filter::vertical_first(Size from, Size to) const {
  if (order == PassOrder::horizontal || from.height <= to.height) return false;
  if (order == PassOrder::vertical_if_very_tall) return from.height > 100 * from.width;
  return from.height - to.height > 2 * (from.width - to.width);
}

void Operations::reset(Size source) {
  list_.clear();
  source_ = size_ = source;
  has_items_ = false;
}

void Operations::add(const Pad& pad) {
  require(std::min({pad.left, pad.top, pad.right, pad.bottom}) >= 0, "padding cannot be negative");
  const Size padded{size_.height + pad.top + pad.bottom, size_.width + pad.left + pad.right};
  if (padded == size_) return;
  if (pad.mode == PadMode::reflect || pad.mode == PadMode::symmetric) {
    const int64_t room = std::min(size_.height - std::max(pad.top, pad.bottom),
                                  size_.width - std::max(pad.left, pad.right));
    require(room >= (pad.mode == PadMode::reflect), "the padding is wider than what it mirrors");
  }
  append(pad, padded);
  has_items_ = has_items_ || (pad.mode == PadMode::constant && pad.fill.item >= 0);
}

void Operations::add(const Crop& crop) {
  if (crop.box != Box::all_of(size_)) append(crop, crop.box.size());
}

void Operations::add(const Flip& flip) { append(flip, size_); }

void Operations::add(const Resize& resize) {
  if (resize.size == size_) return;
  require_levels();
  append(resize, resize.size);
}

void Operations::add(Effect effect) {
  require_levels();
  const Size size = size_after(effect, size_);
  append(std::move(effect), size);
}

void Operations::add(const Erase& erase) {
  const Box inside = erase.box.within(size_);
  if (inside.empty()) return;
  require(erase.items.empty() || inside == erase.box, "given items must lie on the image");
  list_.emplace_back(Erase{inside, erase.fill, erase.noise, erase.items});
}

int64_t Operations::channels(int64_t source_channels) const {
  int64_t count = source_channels;
  for (const Operation& operation : list_) {
    if (const auto* effect = std::get_if<Effect>(&operation))
      count = channels_after(*effect, count);
  }
  return count;
}

template <class Kind>
void Operations::append(Kind&& operation, Size size) {
  require(size.height > 0 && size.width > 0, "height and width must be > 0");
  require(list_.empty() || !std::holds_alternative<Erase>(list_.back()),
          "only another erasure can follow an erasure");
  list_.emplace_back(std::forward<Kind>(operation));
  size_ = size;
}

void Operations::require_levels() const {
  require(!has_items_, "a resize or an effect cannot follow a fill that is not a colour");
}

}  // namespace batchloom::image
