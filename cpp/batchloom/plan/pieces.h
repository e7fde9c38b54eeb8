// What becomes of sequences that are longer than a plan allows.
#pragma once

#include <algorithm>
#include <span>

#include "batchloom/core/interrupt.h"

namespace batchloom {

enum class Overlong { skip, truncate, split };

struct Cutting {
  int64_t limit = INT64_MAX;
  Overlong overlong = Overlong::skip;
  int64_t overlap = 0;  // of the pieces of a split sequence; less than `limit`

  Range piece_from(int64_t start, int64_t length) const {
    return {start, start + std::min(limit, length - start)};
  }

  // Calls visit(row, window) for each piece of each sequence, in order.
  template <class Visit>
  void for_each_piece(std::span<const int64_t> lengths, const Visit& visit) const {
    int64_t turn = 0;
    for (int64_t row = 0; row < std::ssize(lengths); ++row) {
      const int64_t length = lengths[row];
      if (length > limit && overlong == Overlong::skip) continue;
      for (Range piece = piece_from(0, length);; piece = piece_from(piece.end - overlap, length)) {
        allow_interrupt(turn++);
        visit(row, piece);
        if (piece.end == length || overlong != Overlong::split) break;
      }
    }
  }
};

}  // namespace batchloom
