#include "batchloom/run/epoch_stats.h"

#include <stdexcept>

#include "batchloom/core/interrupt.h"

namespace batchloom {
namespace {

void add_frames(const Selection& selection, int64_t number, const CountedColumn& column,
                EpochStats::Frames& frames) {
  const auto length_of = [&](int64_t row) { return column.lengths[row]; };
  for (int64_t entry = 0; entry < selection.size(); ++entry) {
    if (selection.is_filler(entry)) continue;
    frames.real += selection.frames(entry, number, length_of(selection.rows[entry])).size();
  }
  const int64_t width = selection.width(number, column.pad_multiple, length_of);
  int64_t padded;
  if (__builtin_mul_overflow(selection.lines(), width, &padded) ||
      __builtin_add_overflow(frames.padded, padded, &frames.padded)) {
    throw std::invalid_argument("a report can count at most 2^63 - 1 padded frames");
  }
  frames.widest = std::max(frames.widest, width);
  frames.most_padded = std::max(frames.most_padded, padded);
}

}  // namespace

EpochStats count_epoch(const Epoch& epoch, int64_t rows, std::span<const CountedColumn> columns) {
  EpochStats found;
  found.frames.resize(columns.size());
  std::vector<bool> seen(rows);
  Selection selection;
  int64_t turn = 0;
  for (; found.batches < epoch.steps() * epoch.ranks(); ++found.batches) {
    epoch.select(found.batches / epoch.ranks(), found.batches % epoch.ranks(), selection);
    const int64_t lines = selection.lines();
    found.lines += lines;
    found.fewest_lines = found.batches == 0 ? lines : std::min(found.fewest_lines, lines);
    found.most_lines = std::max(found.most_lines, lines);
    for (int64_t entry = 0; entry < selection.size(); ++entry) {
      allow_interrupt(turn++);
      if (selection.is_filler(entry)) {
        ++found.filler;
      } else if (!seen[selection.rows[entry]]) {
        seen[selection.rows[entry]] = true;
        ++found.distinct_rows;
      }
    }
    for (int64_t i = 0; i < std::ssize(columns); ++i) {
      add_frames(selection, i, columns[i], found.frames[i]);
    }
  }
  return found;
}

}  // namespace batchloom
