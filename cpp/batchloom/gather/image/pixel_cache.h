#pragma once

#include <atomic>
#include <vector>

#include "batchloom/gather/image/pixels.h"

namespace batchloom::image {

// Keeps whole decoded images until it is full. It evicts none: when every row comes once an epoch,
// no policy hits more often. It takes no lock, so a forked child can go on using it.
class PixelCache {
 public:
  PixelCache(int64_t rows, int64_t bytes) : images_(bytes > 0 ? rows : 0), room_(bytes) {}
  ~PixelCache() {
    for (const auto& image : images_) delete image.load();
  }

  const Image* find(int64_t row) const { return images_.empty() ? nullptr : images_[row].load(); }

  bool has_room(int64_t bytes) const { return bytes + kBookkeeping <= room_; }

  // Takes the image if it fits. Returns where its pixels now are.
  const Image& offer(int64_t row, Image& image) {
    const int64_t bytes = image.bytes() + kBookkeeping;
    int64_t room = room_;
    do {
      if (room < bytes) return image;
    } while (!room_.compare_exchange_weak(room, room - bytes));
    auto own = std::make_unique<const Image>(std::move(image));
    const Image* earlier = nullptr;
    if (images_[row].compare_exchange_strong(earlier, own.get())) return *own.release();
    room_ += bytes;
    return *earlier;
  }

 private:
  static constexpr int64_t kBookkeeping = sizeof(Image);

  std::vector<std::atomic<const Image*>> images_;
  std::atomic<int64_t> room_;
};

}  // namespace batchloom::image
