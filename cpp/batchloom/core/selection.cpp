#include "batchloom/core/selection.h"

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
  shape_class = 0;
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
  first_entry += entries.begin;
}

}  // namespace batchloom
