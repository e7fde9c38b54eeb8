#include "batchloom/run/epoch_stats.h"

#include <numeric>
#include <stdexcept>

#include "batchloom/core/progress.h"

namespace batchloom {
namespace {

constexpr int64_t kBatchesPerReport = 1 << 14;

int64_t real_frames(const Selection& selection, int64_t entry, int64_t number,
                    const CountedColumn& column) {
  const int64_t length = column.length(selection.rows[entry]);
  const Range frames = selection.frames(entry, number, length);
  if (!selection.overhangs) return frames.size();
  return std::clamp<int64_t>(frames.end + column.shift, 0, length) -
         std::clamp<int64_t>(frames.begin + column.shift, 0, length);
}

void add_frames(const Selection& selection, int64_t number, const CountedColumn& column,
                EpochStats::Frames& frames) {
  const auto length_of = [&](int64_t row) { return column.length(row); };
  for (int64_t entry = 0; entry < selection.size(); ++entry) {
    if (selection.is_filler(entry)) continue;
    frames.real += real_frames(selection, entry, number, column);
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

void add_to_parts(const Selection& selection, std::span<const CountedColumn> columns,
                  std::span<const int64_t> part_ends, std::span<EpochStats::PartCounts> parts) {
  for (int64_t entry = 0; entry < selection.size(); ++entry) {
    if (selection.is_filler(entry)) continue;
    const int64_t row = selection.rows[entry];
    EpochStats::PartCounts& part =
        parts[std::ranges::upper_bound(part_ends, row) - part_ends.begin()];
    ++part.entries;
    for (int64_t i = 0; i < std::ssize(columns); ++i) {
      part.frames[i] += real_frames(selection, entry, i, columns[i]);
    }
  }
}

void add_to_class(const Selection& selection, std::vector<EpochStats::ClassCounts>& classes) {
  const int64_t real = selection.size() - std::ranges::count(selection.filler, true);
  if (selection.shape_class >= std::ssize(classes)) classes.resize(selection.shape_class + 1);
  classes[selection.shape_class].entries += real;
  classes[selection.shape_class].batches += real > 0;
}

}  // namespace

EpochStats count_epoch(const Epoch& epoch, int64_t rows, std::span<const CountedColumn> columns,
                       std::span<const int64_t> part_sizes) {
  std::vector<int64_t> part_ends(part_sizes.size());
  std::inclusive_scan(part_sizes.begin(), part_sizes.end(), part_ends.begin());
  EpochStats found;
  found.parts.assign(part_sizes.size(), {0, std::vector<int64_t>(columns.size())});
  found.frames.resize(columns.size());
  std::vector<bool> seen(rows);
  Selection selection;
  int64_t turn = 0;
  const int64_t on_host = epoch.ranks() / epoch.hosts();
  for (; found.batches < epoch.steps() * epoch.ranks(); ++found.batches) {
    const int64_t slot = found.batches / on_host;  // host after host, since each has its own shards
    epoch.select(slot % epoch.steps(), slot / epoch.steps() * on_host + found.batches % on_host,
                 selection);
    if (found.batches % kBatchesPerReport == kBatchesPerReport - 1) {
      report_progress("counting", static_cast<double>(found.batches) /
                                      static_cast<double>(epoch.steps() * epoch.ranks()));
    }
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
    if (!part_ends.empty()) add_to_parts(selection, columns, part_ends, found.parts);
    add_to_class(selection, found.classes);
  }
  return found;
}

}  // namespace batchloom
