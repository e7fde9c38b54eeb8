#pragma once

#include "batchloom/core/selection.h"

namespace batchloom {

// Adds one line to a selection, from the stretches of a stream that it is called with in turn.
struct LineCutter {
  Selection& selection;
  bool shifted;  // whether a column reads beyond the line
  int64_t at;    // of the next stretch, from the line's start
  int64_t line = selection.lines();

  void add(int64_t row, Range window) {
    if (shifted) selection.stretches.push_back({row, window, {line, at}});
    const Range inside{std::max<int64_t>(at, 0),
                       std::min(at + window.size(), selection.line_length)};
    if (inside.size() > 0) {
      const int64_t first = window.begin + inside.begin - at;
      selection.rows.push_back(row);
      selection.windows.push_back({first, first + inside.size()});
      selection.places.push_back({line, inside.begin});
    }
    at += window.size();
  }
};

}  // namespace batchloom
