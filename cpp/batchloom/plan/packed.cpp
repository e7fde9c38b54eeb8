#include "batchloom/plan/packed.h"

#include <numeric>

#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

enum Purpose { kContents, kLines, kCrops };

}  // namespace

Packed::Packed(std::span<const int64_t> lengths, OverlongPolicy policy, int64_t batch_size,
               bool shuffle)
    : lengths_(lengths),
      policy_(policy),
      entries_(lengths, policy),
      lines_(entries_.pack({0, std::ssize(lengths)})),
      batch_size_(batch_size),
      shuffle_(shuffle) {}

Schedule Packed::schedule(Key seed, int64_t epoch) const {
  const Key key = seed.child(epoch);
  return
      [this, key,
       contents = lines_.fill(shuffle_ ? std::optional(key.child(kContents)) : std::nullopt),
       order = Permutation(lines_.count(), key.child(kLines))](int64_t step, Selection& selection) {
        const int64_t first = step * batch_size_;
        selection.line_length = policy_.limit;
        for (int64_t line = 0; line < std::min(batch_size_, lines_.count() - first); ++line) {
          const Range slots = lines_.slots(shuffle_ ? order[first + line] : first + line);
          for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
            append(selection, line, entries_[contents[slot]]);
          }
        }
        policy_.crop(lengths_, key.child(kCrops), selection);
      };
}

std::vector<ShapeClass> Packed::shape_classes() const {
  // A line has as many entries in every epoch, and the fullest lines may come together.
  Indices entries(lines_.count());
  for (int64_t line = 0; line < lines_.count(); ++line) entries[line] = lines_.slots(line).size();
  const int64_t lines = std::min(batch_size_, lines_.count());
  std::ranges::nth_element(entries, entries.begin() + lines, std::greater{});
  return {{lines, std::reduce(entries.begin(), entries.begin() + lines), steps(), {policy_.limit}}};
}

}  // namespace batchloom
