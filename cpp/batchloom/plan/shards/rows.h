#pragma once

#include "batchloom/plan/shards/contents.h"

namespace batchloom {

// A unit is a row.
class ShardRows final : public ShardContents {
 public:
  explicit ShardRows(std::span<const int64_t> rows)
      : rows_(rows.begin(), rows.end()), first_rows_(first_rows(rows)) {}

  std::span<const int64_t> sizes() const override { return rows_; }

  Writer open(ShardWindow window) const override {
    // The window shuffles the rows. A shard's own order only decides which of them go to which
    // window, where it is cut, so a random start is enough.
    std::vector<int64_t> starts;
    for (const ShardPiece& piece : window.pieces) {
      const int64_t rows = rows_[piece.shard];
      const auto start = static_cast<int64_t>(piece.key ? piece.key->below(rows, 0) : 0);
      starts.push_back(piece.own.begin - (piece.own.begin < start ? start - rows : start));
    }
    return [this, window = std::move(window), starts = std::move(starts)](
               std::span<const int64_t> units, Selection& selection) {
      for (const int64_t unit : units) {
        const size_t number = window.find(unit);
        const ShardPiece& piece = window.pieces[number];
        const int64_t rows = rows_[piece.shard];
        const int64_t past_end = starts[number] - rows + (unit - piece.at);
        selection.rows.push_back(first_rows_[piece.shard] + past_end + (past_end < 0 ? rows : 0));
      }
    };
  }

  std::vector<ShapeClass> shape_classes(int64_t units, int64_t steps,
                                        bool /*repeats*/) const override {
    return {{units, units, steps, {}}};
  }

 private:
  std::vector<int64_t> rows_;
  std::vector<int64_t> first_rows_;
};

}  // namespace batchloom
