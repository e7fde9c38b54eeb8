#pragma once

#include <string>

#include "batchloom/compat/torchvision/painter.h"
#include "batchloom/core/array_view.h"
#include "batchloom/gather/kernel.h"

namespace batchloom::torchvision {

// A data set's transforms.
struct Recipe {
  std::vector<Step> steps;
  Palette palette;
};

// Transforms images one after another, as a DataLoader does, and stacks them. It is no `Kernel`,
// since each image's draws begin where those of the one before have ended.
//
// The recipes must agree in their palettes' channels and type.
class ImageBatch {
 public:
  ImageBatch(int64_t count, Pool& pool, TorchRandom& random, AskTorch ask)
      : count_(count), pool_(pool), random_(random), ask_(std::move(ask)) {}

  void add(const Recipe& recipe, const image::Pixels& pixels);

  // Decodes only what shows. Returns false, having drawn and added nothing, unless the file is a
  // sound JPEG that Pillow would open without a word. It must then be left to Pillow.
  bool add_file(const Recipe& recipe, const std::string& path, int64_t max_pixels);

  // Throws if the images came out in different sizes, which torch too notices only at the end.
  Array finish();

 private:
  Size draw(const Recipe& recipe, Size source);
  void paint(const image::Pixels& region, Size size, const Palette& palette);
  // Null for an image of another size than the first.
  std::byte* next_place(Size size, const Palette& palette);

  const int64_t count_;
  Pool& pool_;
  TorchRandom& random_;
  const AskTorch ask_;
  int64_t added_ = 0;
  Array array_;
  std::string complaint_;
  std::vector<Move> moves_;
  Painter painter_;
};

// One image of an array of shape (images, height, width, channels).
image::Pixels image_in(const ArrayView& images, int64_t row);

// Starts a small image on its way into the cache.
void prefetch(const ArrayView& images, int64_t row);

}  // namespace batchloom::torchvision
