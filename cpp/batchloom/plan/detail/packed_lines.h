// What both plans that pack have in common.
#pragma once

#include "batchloom/core/selection.h"
#include "batchloom/plan/detail/bin_packing.h"
#include "batchloom/plan/detail/overlong.h"

namespace batchloom {

// A sequence, or a window of one.
struct PackedEntry {
  int64_t row;
  Range frames;
};

// Numbers the entries of all rows. It lists only the rows that have none, or several.
class PackedEntries {
 public:
  // The lengths are borrowed.
  PackedEntries(std::span<const int64_t> lengths, OverlongPolicy policy);

  int64_t size() const { return size_; }
  PackedEntry operator[](int64_t entry) const;

  // The entries of some rows.
  Range of(Range rows) const { return {first_of(rows.begin), first_of(rows.end)}; }

  // Packs by best fit, longest first. The bins' items count from the first entry of these rows.
  LineBins pack(Range rows) const;

 private:
  struct OddRow {
    uint32_t row;
    uint32_t entries_through;  // its own, and those of all rows before it
  };

  int64_t first_of(int64_t row) const;

  std::span<const int64_t> lengths_;
  OverlongPolicy policy_;
  LargeVector<OddRow> odd_rows_;
  int64_t size_ = 0;
};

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
