#include "batchloom/compat/torchvision/image_batch.h"

#include <stdexcept>

#include "batchloom/compat/torchvision/plain_jpeg.h"
#include "batchloom/core/data_error.h"
#include "batchloom/core/memory.h"
#include "batchloom/gather/image/image_error.h"
#include "batchloom/gather/image/jpeg.h"

namespace batchloom::torchvision {
namespace {

constexpr int64_t kMostToPrefetch = 4 << 10;

std::string describe(int64_t channels, Size size, int64_t entry) {
  return std::string("[") + std::to_string(channels) + ", " + std::to_string(size.height) + ", " +
         std::to_string(size.width) + "] at entry " + std::to_string(entry);
}

}  // namespace

void ImageBatch::add(const Recipe& recipe, const image::Pixels& pixels) {
  const Size size = draw(recipe, pixels.size);
  paint(pixels.part(painter_.region()), size, recipe.palette);
}

bool ImageBatch::add_file(const Recipe& recipe, const std::string& path, int64_t max_pixels) {
  if (path.find('\0') != std::string::npos) return false;
  const TorchRandom before = random_;
  try {
    const image::ListedImages files({path});
    const image::Encoded file = files.read(0);
    const auto header =
        is_plain_jpeg(file.bytes) ? image::read_jpeg_header(file.bytes) : std::nullopt;
    if (!header || header->size.height * header->size.width > max_pixels) return false;
    const Size size = draw(recipe, header->size);
    if (const auto region = image::decode_jpeg(file.bytes, painter_.region(), 3)) {
      paint(region->pixels(), size, recipe.palette);
      return true;
    }
  } catch (const image::ImageError&) {
    // Pillow may make something of it.
  } catch (const DataError&) {
    // If the file is damaged too, that is what torchvision would report.
  }
  random_ = before;
  return false;
}

Size ImageBatch::draw(const Recipe& recipe, Size source) {
  const Size size = draw_moves(recipe.steps, source, random_, ask_, moves_);
  painter_.plan(source, moves_);
  return size;
}

void ImageBatch::paint(const image::Pixels& region, Size size, const Palette& palette) {
  if (std::byte* out = next_place(size, palette)) painter_.paint(region, palette, out);
  ++added_;
}

std::byte* ImageBatch::next_place(Size size, const Palette& palette) {
  const int64_t bytes = palette.channels * size.height * size.width * palette.item_bytes;
  if (added_ == 0) {
    array_.shape = {count_, palette.channels, size.height, size.width};
    array_.buffer = pool_.acquire(count_ * bytes);
    array_.memory = array_.buffer->data;
  }
  const Size first{array_.shape[2], array_.shape[3]};
  if (size == first) return array_.memory + added_ * bytes;
  if (complaint_.empty()) {
    complaint_ = "stack expects each tensor to be equal size, but got " +
                 describe(palette.channels, first, 0) + " and " +
                 describe(palette.channels, size, added_);
  }
  return nullptr;
}

Array ImageBatch::finish() {
  if (!complaint_.empty()) throw std::runtime_error(complaint_);  // torch's is a RuntimeError
  return std::move(array_);
}

image::Pixels image_in(const ArrayView& images, int64_t row) {
  return {.first = reinterpret_cast<const std::uint8_t*>(images.data + row * images.strides[0]),
          .size = {images.shape[1], images.shape[2]},
          .channels = images.shape[3],
          .row_stride = images.strides[1],
          .column_stride = images.strides[2],
          .channel_stride = images.strides[3]};
}

void prefetch(const ArrayView& images, int64_t row) {
  const int64_t bytes = images.shape[1] * images.shape[2] * images.shape[3];
  if (bytes != images.strides[0] || bytes > kMostToPrefetch) return;
  for (int64_t at = 0; at < bytes; at += kCacheLine)
    __builtin_prefetch(images.data + row * bytes + at);
}

}  // namespace batchloom::torchvision
