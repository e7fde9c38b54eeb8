// What both plans that pack have in common.
#pragma once

#include "batchloom/core/argsort.h"
#include "batchloom/core/selection.h"
#include "batchloom/plan/detail/bin_packing.h"
#include "batchloom/plan/detail/overlong.h"

namespace batchloom {

// A sequence, or a window of one.
struct PackedEntry {
  int64_t row;
  Range frames;
};

// The entries of some rows.
inline std::vector<PackedEntry> entries_of(std::span<const int64_t> lengths, Range rows,
                                           OverlongPolicy policy) {
  std::vector<PackedEntry> entries;
  entries.reserve(rows.size());
  policy.for_each_window(lengths.subspan(rows.begin, rows.size()), [&](int64_t row, Range window) {
    entries.push_back({rows.begin + row, window});
  });
  return entries;
}

// By best fit, longest first.
inline Bins pack_lines(std::span<const PackedEntry> entries, int64_t line_length) {
  std::vector<Bins::Size> sizes;
  Indices shortfalls;
  for (const PackedEntry& entry : entries) {
    sizes.push_back({entry.frames.size(), 0, 0});
    shortfalls.push_back(line_length - entry.frames.size());
  }
  return {sizes, {line_length, 0, 0}, argsort(std::move(shortfalls))};
}

// Adds an entry to the end of a line, which is the selection's last or the one after that.
inline void append(Selection& selection, int64_t line, const PackedEntry& entry) {
  const bool goes_on = selection.lines() > line;
  const int64_t frame =
      goes_on ? selection.places.back().frame + selection.windows.back().size() : 0;
  selection.rows.push_back(entry.row);
  selection.windows.push_back(entry.frames);
  selection.places.push_back({line, frame});
}

}  // namespace batchloom
