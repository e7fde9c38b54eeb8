// What happens to one image, once its size is known and all random values are drawn.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "batchloom/core/random.h"
#include "batchloom/gather/image/effects/effect.h"

namespace batchloom::image {

// A colour, or a value that only the output can hold, such as 0 after normalising. No resize or
// effect can follow one of those.
struct Fill {
  Colour colour{};
  int item = -1;  // if not negative, its number among the palette's extra items

  bool operator==(const Fill&) const = default;
};

enum class PadMode { constant, edge, reflect, symmetric };

// A mirrored padding is no wider than what it mirrors.
struct Pad {
  int64_t left = 0;
  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
  PadMode mode = PadMode::constant;
  Fill fill{};
};

// Black where the box reaches outside the image.
struct Crop {
  Box box;
};

struct Flip {
  bool vertical = false;
};

// Which pass of a resize Pillow does first. Each rounds, so it shows in the pixels.
enum class PassOrder {
  horizontal,             // up to 12.1
  vertical_if_very_tall,  // in 12.2 and 12.3
  cheaper,                // from 13, and the native loader's for good
};

struct Filter {
  Interpolation interpolation = Interpolation::bilinear;
  PassOrder order = PassOrder::cheaper;

  bool vertical_first(Size from, Size to) const;
};

struct Resize {
  Size size;
  Filter filter;
};

// Covers a box of the output, so only other erasures can follow it.
struct Erase {
  Box box;
  Fill fill{};
  std::optional<Key> noise{};      // of uniform levels, in place of the fill
  std::vector<std::byte> items{};  // or the box's very items, channel by channel
};

using Operation = std::variant<Pad, Crop, Flip, Resize, Effect, Erase>;

// The operations of one image, in order.
class Operations {
 public:
  // Starts afresh, but keeps its memory.
  void reset(Size source);

  // Leaves out what would change nothing. Throws std::invalid_argument, and adds nothing, for an
  // operation that cannot be done at this point.
  void add(const Pad& pad);
  void add(const Crop& crop);
  void add(const Flip& flip);
  void add(const Resize& resize);
  void add(Effect effect);
  void add(const Erase& erase);

  std::span<const Operation> list() const { return list_; }
  Size source() const { return source_; }

  // The result's size, and its channels for a source that has so many.
  Size size() const { return size_; }
  int64_t channels(int64_t source_channels) const;

 private:
  template <class Kind>
  void append(Kind&& operation, Size size);
  void require_levels() const;

  std::vector<Operation> list_;
  Size source_;
  Size size_;
  bool has_items_ = false;
};

}  // namespace batchloom::image
