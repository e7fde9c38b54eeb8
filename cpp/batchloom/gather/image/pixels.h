// Rectangles of pixels, borrowed or owned.
#pragma once

#include <algorithm>
#include <memory>

#include "batchloom/core/arithmetic.h"

namespace batchloom::image {

using std::uint8_t;

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Size&) const = default;
};

struct Box {
  int64_t top = 0;
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;

  static Box all_of(Size size) { return {0, 0, size.height, size.width}; }
  static Box of(Range rows, Range columns) {
    return {rows.begin, columns.begin, rows.size(), columns.size()};
  }

  Size size() const { return {height, width}; }
  Range rows() const { return {top, top + height}; }
  Range columns() const { return {left, left + width}; }
  bool empty() const { return height == 0 || width == 0; }
  Box relative_to(Box other) const { return {top - other.top, left - other.left, height, width}; }
  Box widened(int64_t by) const { return {top - by, left - by, height + 2 * by, width + 2 * by}; }

  // The part that lies on an image of this size. If there is none, all its numbers are 0.
  Box within(Size size) const {
    const Box part = of({std::max<int64_t>(top, 0), std::min(top + height, size.height)},
                        {std::max<int64_t>(left, 0), std::min(left + width, size.width)});
    return part.height > 0 && part.width > 0 ? part : Box{};
  }

  bool operator==(const Box&) const = default;
};

// The type of one channel of one pixel. Only a file's raw values are anything but `uint8`.
enum class Sample { uint8, palette_index, uint16, int32, float32 };

// Calls `visit` with a zero of the sample's type.
template <class Visit>
auto with_type(Sample sample, const Visit& visit) {
  if (sample == Sample::uint16) return visit(std::uint16_t{});
  if (sample == Sample::int32) return visit(std::int32_t{});
  if (sample == Sample::float32) return visit(float{});
  return visit(uint8_t{});
}

inline int64_t bytes_of(Sample sample) {
  return with_type(sample, [](auto zero) { return int64_t{sizeof zero}; });
}

// Borrowed pixels. Strides are in bytes, and may be zero or negative.
struct Pixels {
  const uint8_t* first = nullptr;
  Size size;
  int64_t channels = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t channel_stride = 0;
  Sample sample = Sample::uint8;

  const uint8_t* at(int64_t row, int64_t column = 0) const {
    return first + row * row_stride + column * column_stride;
  }

  Pixels part(Box box) const {
    Pixels result = *this;
    result.first = at(box.top, box.left);
    result.size = box.size();
    return result;
  }

  // Whether each row is one stretch of memory, with channels last.
  bool packed() const {
    const int64_t bytes = bytes_of(sample);
    return column_stride == channels * bytes && (channels == 1 || channel_stride == bytes);
  }
};

// Packed pixels with their memory, which starts out uninitialised.
class Image {
 public:
  Image(Size size, int64_t channels, Sample sample = Sample::uint8);

  const Pixels& pixels() const { return pixels_; }
  uint8_t* row(int64_t number) { return const_cast<uint8_t*>(pixels_.at(number)); }
  int64_t bytes() const { return bytes_; }

  // Hides all but this part.
  void narrow(Box box) { pixels_ = pixels_.part(box); }

 private:
  int64_t bytes_;
  std::unique_ptr<uint8_t[]> memory_;
  Pixels pixels_;
};

Image copy_of(const Pixels& pixels);

// ITU-R BT.601 in 16-bit fixed point, as in Pillow's convert("L").
constexpr int luma(int red, int green, int blue) {
  return (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
}

// The luma of the first three channels.
Image grey_of(const Pixels& colour);

}  // namespace batchloom::image
