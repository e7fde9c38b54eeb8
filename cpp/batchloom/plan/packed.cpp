#include "batchloom/plan/packed.h"

#include <numeric>

#include "batchloom/core/argsort.h"
#include "batchloom/core/permutation.h"

namespace batchloom {

Packed::Packed(std::span<const int64_t> lengths, OverlongPolicy policy, int64_t batch_size,
               bool shuffle)
    : windows_(cut(lengths, policy)),
      lines_(pack(windows_, policy.limit)),
      line_length_(policy.limit),
      batch_size_(batch_size),
      shuffle_(shuffle) {}

std::vector<Packed::Window> Packed::cut(std::span<const int64_t> lengths, OverlongPolicy policy) {
  std::vector<Window> windows;
  windows.reserve(lengths.size());
  policy.for_each_window(lengths,
                         [&](int64_t row, Range window) { windows.push_back({row, window}); });
  return windows;
}

Bins Packed::pack(std::span<const Window> windows, int64_t line_length) {
  std::vector<Bins::Size> sizes;
  Indices shortfalls;
  for (const Window& window : windows) {
    sizes.push_back({window.frames.size(), 0, 0});
    shortfalls.push_back(line_length - window.frames.size());
  }
  return {sizes, {line_length, 0, 0}, argsort(std::move(shortfalls))};
}

std::vector<ShapeClass> Packed::shape_classes() const {
  // A line has as many entries in every epoch, and the fullest lines may come together.
  Indices entries(lines_.count());
  for (int64_t line = 0; line < lines_.count(); ++line) entries[line] = lines_.slots(line).size();
  const int64_t lines = std::min(batch_size_, lines_.count());
  std::ranges::nth_element(entries, entries.begin() + lines, std::greater{});
  return {{lines, std::reduce(entries.begin(), entries.begin() + lines), steps(), {line_length_}}};
}

Schedule Packed::schedule(Key seed, int64_t epoch) const {
  const Key key = seed.child(epoch);
  return [this, contents = lines_.fill(shuffle_ ? std::optional(key.child(0)) : std::nullopt),
          order = Permutation(lines_.count(), key.child(1))](int64_t step, Selection& selection) {
    const int64_t first = step * batch_size_;
    selection.line_length = line_length_;
    for (int64_t line = 0; line < std::min(batch_size_, lines_.count() - first); ++line) {
      const Range slots = lines_.slots(shuffle_ ? order[first + line] : first + line);
      for (int64_t slot = slots.begin, frame = 0; slot < slots.end; ++slot) {
        const Window& window = windows_[contents[slot]];
        selection.rows.push_back(window.row);
        selection.windows.push_back(window.frames);
        selection.places.push_back({line, frame});
        frame += window.frames.size();
      }
    }
  };
}

}  // namespace batchloom
