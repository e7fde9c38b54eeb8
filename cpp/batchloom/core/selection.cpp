#include "batchloom/core/selection.h"

#include <stdexcept>

namespace batchloom {
namespace {

template <class T>
void keep_entries(std::vector<T>& values, Range entries) {
  if (values.empty()) return;
  values.erase(values.begin() + entries.end, values.end());
  values.erase(values.begin(), values.begin() + entries.begin);
}

}  // namespace

void Selection::clear() {
  rows.clear();
  windows.clear();
  resets.clear();
  filler.clear();
  places.clear();
  stretches.clear();
  sources.clear();
  overhangs = false;
  shape_class = 0;
  unpadded_size = 0;
  lanes = {0, INT64_MAX};
  first_entry = 0;
}

void Selection::keep(Range kept_lines) {
  const auto first_entry_of = [&](int64_t line) -> int64_t {
    if (!packed()) return line;
    return std::ranges::lower_bound(places, line, {}, &Place::line) - places.begin();
  };
  const Range entries{first_entry_of(kept_lines.begin), first_entry_of(kept_lines.end)};
  keep_entries(rows, entries);
  keep_entries(windows, entries);
  keep_entries(resets, entries);
  keep_entries(filler, entries);
  keep_entries(places, entries);
  for (Place& place : places) place.line -= kept_lines.begin;
  for (Stretch& stretch : stretches) stretch.place.line -= kept_lines.begin;
  std::erase_if(stretches, [&](const Stretch& stretch) {
    return stretch.place.line < 0 || stretch.place.line >= kept_lines.size();
  });
  first_entry += entries.begin;
}

void Selection::pad(int64_t line_count, int64_t entry_count, std::span<const int64_t> widths) {
  if (size() == 0 || line_count - lines() > entry_count - size() || lines() > line_count) {
    throw std::logic_error("a batch is outside its plan's shape class");
  }
  unpadded_size = size();
  fixed_widths = widths;
  filler.resize(size(), false);
  for (int64_t entry = 0; entry < size() && !windows.empty(); ++entry) {
    if (!filler[entry]) continue;
    windows[entry] = {};
    if (packed()) places[entry].frame = 0;  // its whole line is filler
  }
  while (packed() && std::ssize(places) < entry_count) {
    const auto [line, frame] = places.back();
    const Place behind{line, frame + windows.back().size()};
    places.push_back(line + 1 < line_count ? Place{line + 1, 0} : behind);
    windows.emplace_back();
  }
  rows.resize(entry_count, rows.back());
  filler.resize(entry_count, true);
  if (!windows.empty()) windows.resize(entry_count);
  if (!resets.empty()) resets.resize(entry_count);
}

}  // namespace batchloom
