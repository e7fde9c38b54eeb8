#include "batchloom/gather/segments.h"

#include <numeric>

namespace batchloom {
namespace {

enum { kSegmentIds, kPositionIds, kBounds, kLongest };

// The frames of padding that follow an entry.
int64_t padding_after(const Selection& selection, int64_t entry) {
  if (!selection.ends_line(entry)) return 0;
  return selection.line_length - selection.places[entry].frame - selection.windows[entry].size();
}

void write_bounds(const Selection& selection, std::span<std::int32_t> bounds, int64_t* longest) {
  std::int32_t* bound = bounds.data();
  *bound = 0;
  *longest = 0;
  const auto add = [&](int64_t length) {
    bound[1] = bound[0] + static_cast<std::int32_t>(length);
    ++bound;
    *longest = std::max(*longest, length);
  };
  for (int64_t entry = 0; entry < selection.size(); ++entry) {
    if (!(selection.fixed() && selection.filler[entry])) add(selection.windows[entry].size());
    if (const int64_t padding = padding_after(selection, entry)) add(padding);
  }
  std::fill(bound, bounds.data() + bounds.size(), *bound);  // empty segments, up to a fixed shape
  if (selection.fixed()) *longest = selection.line_length;
}

}  // namespace

void Segments::measure(const Selection& selection, std::span<Array> arrays) const {
  int64_t segments = selection.size();
  for (int64_t entry = 0; entry < selection.size(); ++entry) {
    segments += padding_after(selection, entry) > 0;
  }
  if (selection.fixed()) segments = selection.size() + selection.lines();
  arrays[kSegmentIds].shape = {selection.lines(), selection.line_length};
  arrays[kPositionIds].shape = arrays[kSegmentIds].shape;
  arrays[kBounds].shape = {segments + 1};
}

void Segments::fill(const Selection& selection, Range entries,
                    std::span<const Array> arrays) const {
  if (entries.begin == 0) {
    write_bounds(selection,
                 std::span(arrays[kBounds].data<std::int32_t>(), arrays[kBounds].shape[0]),
                 arrays[kLongest].data<int64_t>());
  }
  int64_t line_start = entries.begin;
  while (line_start > 0 && !selection.ends_line(line_start - 1)) --line_start;
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    const auto [line, frame] = selection.places[entry];
    const int64_t length = selection.windows[entry].size();
    const int64_t padding = padding_after(selection, entry);
    auto* ids = arrays[kSegmentIds].data<std::int32_t>() + line * selection.line_length + frame;
    auto* positions = arrays[kPositionIds].data<int64_t>() + line * selection.line_length + frame;
    std::fill_n(ids, length, static_cast<std::int32_t>(entry - line_start + 1));
    std::fill_n(ids + length, padding, 0);
    std::iota(positions, positions + length, int64_t{0});
    std::fill_n(positions + length, padding, 0);
    if (selection.ends_line(entry)) line_start = entry + 1;
  }
}

}  // namespace batchloom
