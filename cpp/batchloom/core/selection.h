#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "batchloom/core/random.h"

namespace batchloom {

// An address in each array that has been read, by which its mapped file is found. Null stands for
// any array.
using Sources = std::vector<const std::byte*>;

// How a plan shapes one ragged column.
struct PadSpec {
  static constexpr int64_t kLongest = -1;

  int64_t width = kLongest;   // the length to pad to
  int64_t limit = INT64_MAX;  // longer sequences and windows are cut
};

// The rows around a batch, for an order that stays in one part of the data for many steps.
struct ReadAheadHint {
  int64_t number = -1;  // rises by one as the order moves on; negative if it has no such parts
  std::vector<Range> current;
  std::vector<Range> next;
};

// Where a packed entry begins.
struct Place {
  int64_t line = 0;
  int64_t frame = 0;
};

// Frames of a row, and where they lie. That may be before a line's start, or past its end.
struct Stretch {
  int64_t row = 0;
  Range frames;
  Place place;
};

// Labels of a seed's children. Plans label theirs by epoch, which is below 2^63. The last two are
// equal, and must stay so, since a seed's batches depend on both.
constexpr uint64_t kAugmentationLabel = UINT64_MAX;
constexpr uint64_t kShardingLabel = UINT64_MAX - 1;
constexpr uint64_t kRowSeedLabel = UINT64_MAX - 2;
constexpr uint64_t kEndlessTapeLabel = UINT64_MAX - 2;  // for tapes that run on across epochs

// The root of an epoch's random augmentations. Its child number n is the key of batch n.
constexpr Key augmentation_key(uint64_t seed, int64_t epoch) {
  return Key(seed).child(kAugmentationLabel).child(epoch);
}

// What one batch is made of: a plan writes it, and kernels read it.
//
// An entry is a source row, or a window of its frames. A line is a position on the batch's first
// axis: it holds one entry, or several if the batch is packed. Apart from `rows`, a vector is empty
// unless the plan needs it, and then has one element an entry.
struct Selection {
  std::vector<int64_t> rows;
  std::vector<Range> windows;
  std::vector<std::uint8_t> resets;  // whether the entry's lane starts afresh with it
  std::vector<std::uint8_t> filler;  // whether the entry only stands in for a missing one
  std::vector<Place> places;         // if packed; in order, and with windows
  // If the lines are cut from a stream and a column is shifted: each line's part of the stream, as
  // far to both sides as the shifts reach. In order, and not one element an entry.
  std::vector<Stretch> stretches;
  int64_t line_length = 0;             // if packed, the frames in a line
  std::span<const PadSpec> pad_specs;  // one for each ragged column, owned by the plan
  // Whether windows may reach past the ends of their sequences. What lies there is padding, and
  // counts in no length.
  bool overhangs = false;
  ReadAheadHint hint;
  Sources sources;          // the offsets that the plan has read in place
  int64_t shape_class = 0;  // which of the plan's shape classes the batch belongs to

  // If the batch has been padded to fixed shapes: the entries that it had, and each ragged column's
  // width. Its filler then has no frames.
  int64_t unpadded_size = 0;
  std::span<const int64_t> fixed_widths;

  // The lanes that a plan with lanes is to write. Whoever asks for the batch sets it.
  Range lanes{0, INT64_MAX};

  // For random augmentations. An entry keeps its key when its batch is split between ranks.
  Key key{0};
  int64_t first_entry = 0;

  int64_t size() const { return std::ssize(rows); }
  bool fixed() const { return unpadded_size > 0; }
  bool packed() const { return line_length > 0; }
  // Kernels with the same `stream` draw alike, as an image and its mask must.
  Key key_of(int64_t entry, uint64_t stream) const {
    const Key own = key.child(first_entry + entry);
    return stream == 0 ? own : own.child(~stream);  // far from the words that stream 0 draws
  }
  bool is_filler(int64_t entry) const { return !filler.empty() && filler[entry]; }
  int64_t lines() const { return places.empty() ? size() : places.back().line + 1; }
  bool ends_line(int64_t entry) const {
    return places.empty() || entry + 1 == size() || places[entry + 1].line != places[entry].line;
  }

  // The frames that an entry takes from the `column`th ragged column, where its row has `length`.
  Range frames(int64_t entry, int64_t column, int64_t length) const {
    if (fixed() && filler[entry]) [[unlikely]] {
      return {};
    }
    const Range all = windows.empty() ? Range{0, length} : windows[entry];
    if (pad_specs.empty()) return all;
    return {all.begin, all.begin + std::min(all.size(), pad_specs[column].limit)};
  }

  // The padded length of that column, whose row r has `length_of(r)` frames.
  template <class LengthOf>
  int64_t width(int64_t column, int64_t multiple, const LengthOf& length_of) const {
    if (packed()) return line_length;
    if (fixed()) return round_up(fixed_widths[column], multiple);
    int64_t longest = pad_specs.empty() ? PadSpec::kLongest : pad_specs[column].width;
    if (longest == PadSpec::kLongest) {
      longest = 0;
      for (int64_t entry = 0; entry < size(); ++entry) {
        longest = std::max(longest, frames(entry, column, length_of(rows[entry])).size());
      }
    }
    return round_up(longest, multiple);
  }

  // Empties the vectors, but keeps their memory.
  void clear();

  // Drops all but these lines.
  void keep(Range kept_lines);

  // Adds filler, which repeats the last row, until there are so many lines and entries.
  void pad(int64_t line_count, int64_t entry_count, std::span<const int64_t> widths);
};

}  // namespace batchloom
