#include "batchloom/gather/image/image_batch.h"

#include <stdexcept>

#include "batchloom/core/data_error.h"
#include "batchloom/core/parallel.h"
#include "batchloom/gather/image/painter.h"

namespace batchloom::image {
namespace {

// Enough that threads seldom wait for the last, and few enough to hold in memory.
constexpr int64_t kOpenFilesPerThread = 16;
// Asking for signals takes the GIL, which may mean waiting for another thread.
constexpr int64_t kFilesBetweenSignals = 64;

std::string describe(int64_t channels, Size size, int64_t entry) {
  return std::string("[") + std::to_string(channels) + ", " + std::to_string(size.height) + ", " +
         std::to_string(size.width) + "] at entry " + std::to_string(entry);
}

class Batch {
 public:
  Batch(const Reader& reader, std::span<const int64_t> rows, TurnDrawer& drawer, Pool& pool,
        int64_t threads)
      : reader_(reader), rows_(rows), drawer_(drawer), pool_(pool), threads_(threads) {}

  Array make() {
    for (int64_t entry = 0; entry < std::ssize(rows_);) {
      entry += reader_.decodes() ? add_several(entry) : add_from_array(entry);
    }
    if (!complaint_.empty()) throw std::runtime_error(complaint_);  // torch's is a RuntimeError
    return std::move(array_);
  }

 private:
  struct Slot {
    int64_t entry = 0;
    Picture picture;
    Operations operations;
    Painter painter;
    const Palette* palette = nullptr;
    bool painted = false;
  };

  // Both return how many entries they have added.
  int64_t add_from_array(int64_t entry) {
    if (entry + 1 < std::ssize(rows_)) reader_.prefetch(rows_[entry + 1]);
    slots_.resize(1);
    open(entry, slots_[0]);
    add_whole(slots_[0]);
    return 1;
  }

  int64_t add_several(int64_t first) {
    const int64_t most = threads_ > 1 ? threads_ * kOpenFilesPerThread : 1;
    const int64_t count = std::min(most, std::ssize(rows_) - first);
    if (first % kFilesBetweenSignals + count >= kFilesBetweenSignals && interrupt_check) {
      interrupt_check();
    }
    slots_.resize(count);
    run_in_parallel(count, threads_, [&](int64_t i) { open(first + i, slots_[i]); });
    for (std::span<Slot> rest = slots_; !rest.empty();) {
      rest = rest.subspan(add_while_sound(rest));
      if (rest.empty()) break;
      // Even if only its draws failed: should it be damaged too, that is the error to give.
      if (reader_.is_encoded(rows_[rest[0].entry])) reader_.decode(rest[0].picture);
      add_whole(rest[0]);
      rest = rest.subspan(1);
    }
    return count;
  }

  // Adds those before the first that needs the general decoder or whose draws fail, and leaves the
  // generator just after them.
  int64_t add_while_sound(std::span<Slot> slots) {
    drawer_.mark();
    int64_t drawn = 0;
    bool refused = false;
    try {
      for (; drawn < std::ssize(slots) && slots[drawn].picture.known(); ++drawn) draw(slots[drawn]);
    } catch (const DataError&) {
      refused = true;
    }
    run_in_parallel(drawn, threads_, [&](int64_t i) { paint(slots[i]); });
    const int64_t sound =
        std::ranges::find(slots.first(drawn), false, &Slot::painted) - slots.first(drawn).begin();
    if (refused || sound < drawn) {
      drawer_.rewind();
      for (Slot& slot : slots.first(sound)) draw(slot);
    }
    for (const Slot& slot : slots.first(sound)) check_size(slot);
    return sound;
  }

  void add_whole(Slot& slot) {
    draw(slot);
    paint(slot);
    check_size(slot);
  }

  void open(int64_t entry, Slot& slot) const {
    slot.entry = entry;
    slot.picture = reader_.open(rows_[entry]);
  }

  void draw(Slot& slot) {
    slot.operations.reset(slot.picture.size());
    drawer_.draw(slot.entry, slot.operations);
    slot.palette = &drawer_.palette(slot.entry);
    if (slot.entry > 0 || slot.operations.size() == size_) return;
    size_ = slot.operations.size();
    const int64_t channels = slot.palette->channels();
    bytes_ = channels * size_.height * size_.width * slot.palette->item_bytes();
    array_.shape = {std::ssize(rows_), channels, size_.height, size_.width};
    array_.buffer = pool_.acquire(std::ssize(rows_) * bytes_);
    array_.memory = array_.buffer->data;
  }

  // An image of another size than the first is only decoded, in case that fails.
  void paint(Slot& slot) const {
    const auto pixels = reader_.pixels(slot.picture, slot.painter.plan(slot.operations));
    slot.painted = pixels.has_value();
    if (pixels && slot.operations.size() == size_) {
      std::byte* memory = array_.memory + slot.entry * bytes_;
      slot.painter.paint(*pixels, Canvas(memory, size_, *slot.palette, false));
    }
    slot.picture.forget_pixels();
  }

  void check_size(const Slot& slot) {
    if (slot.operations.size() == size_ || !complaint_.empty()) return;
    const int64_t channels = slot.palette->channels();
    complaint_ = "stack expects each tensor to be equal size, but got " +
                 describe(channels, size_, 0) + " and " +
                 describe(channels, slot.operations.size(), slot.entry);
  }

  const Reader& reader_;
  std::span<const int64_t> rows_;
  TurnDrawer& drawer_;
  Pool& pool_;
  int64_t threads_;
  std::vector<Slot> slots_;
  Array array_;
  Size size_;          // of the first image
  int64_t bytes_ = 0;  // of each
  std::string complaint_;
};

}  // namespace

Array paint_batch(const Reader& reader, std::span<const int64_t> rows, TurnDrawer& drawer,
                  Pool& pool, int64_t threads) {
  return Batch(reader, rows, drawer, pool, threads).make();
}

}  // namespace batchloom::image
