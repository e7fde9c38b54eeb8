// What becomes of sequences that are longer than a plan allows.
#pragma once

#include <algorithm>
#include <span>

#include "batchloom/core/selection.h"

namespace batchloom {

enum class Overlong { skip, truncate, split, crop };

struct OverlongPolicy {
  int64_t limit = INT64_MAX;
  Overlong overlong = Overlong::skip;
  int64_t overlap = 0;  // of the windows of a split sequence; less than `limit`

  Range window_from(int64_t start, int64_t length) const {
    return {start, start + std::min(limit, length - start)};
  }

  // If the policy is to crop, moves the window of each overlong entry to a random place.
  void crop(std::span<const int64_t> lengths, Key key, Selection& selection) const {
    if (overlong != Overlong::crop) return;
    selection.windows.resize(selection.size());
    for (int64_t entry = 0; entry < selection.size(); ++entry) {
      const int64_t row = selection.rows[entry];
      const int64_t places = std::max<int64_t>(lengths[row] - limit, 0) + 1;
      selection.windows[entry] =
          window_from(static_cast<int64_t>(key.below(places, row)), lengths[row]);
    }
  }

  // How many windows `for_each_window` finds in a sequence.
  int64_t window_count(int64_t length) const {
    if (length <= limit) return 1;
    if (overlong == Overlong::split) return divide_up(length - overlap, limit - overlap);
    return overlong != Overlong::skip;
  }

  // Calls visit(row, window) for each window of each sequence, in order.
  template <class Visit>
  void for_each_window(std::span<const int64_t> lengths, const Visit& visit) const {
    int64_t turn = 0;
    for (int64_t row = 0; row < std::ssize(lengths); ++row) {
      const int64_t length = lengths[row];
      if (length > limit && overlong == Overlong::skip) continue;
      for (Range window = window_from(0, length);;
           window = window_from(window.end - overlap, length)) {
        allow_interrupt(turn++);
        visit(row, window);
        if (window.end == length || overlong != Overlong::split) break;
      }
    }
  }
};

}  // namespace batchloom
