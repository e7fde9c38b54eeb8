#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "batchloom/core/memory.h"
#include "batchloom/core/permutation.h"
#include "batchloom/plan/chunks/corpus.h"

namespace batchloom {

// One pass over a corpus: its blocks in a shuffled order, laid end to end.
//
// The order is computed, not stored. To find a frame it takes an index with the first frame of each
// group of 32 blocks, which is a quarter of a byte a block, and the lengths of that one group.
class Pass {
 public:
  static constexpr int64_t kGroup = 32;

  // A group, and the frame of the pass at which it begins.
  struct Mark {
    int64_t group = 0;
    int64_t frame = 0;
  };

  // Without a key, the blocks keep their order.
  Pass(const Corpus& corpus, std::optional<Key> key);

  Indices make_index() const;

  // The group that holds `frame`.
  static Mark find(const Indices& index, int64_t frame);
  // Finds that group without an index, in time that grows with the distance from the end.
  Mark find_from_end(int64_t frame) const;

  // Calls visit(row of the column, frames of that row) for all that lies in `wanted`, in order.
  template <class Visit>
  void walk(Mark from, Range wanted, const Visit& visit) const;

 private:
  int64_t groups() const { return divide_up(corpus_.blocks(), kGroup); }
  // The blocks from the start of a group on, as many as fit and exist. It prefetches their
  // offsets.
  std::span<int64_t> read(int64_t group, std::span<int64_t> buffer) const;
  int64_t frames_in(std::span<const int64_t> blocks) const;

  const Corpus& corpus_;
  std::optional<Permutation> order_;
};

template <class Visit>
void Pass::walk(Mark from, Range wanted, const Visit& visit) const {
  std::array<int64_t, kGroup> buffer;
  for (auto [group, frame] = from; group < groups() && frame <= wanted.begin; ++group) {
    for (const int64_t block : read(group, buffer)) {
      const Range rows = corpus_.rows_of(block);
      const Range stored = corpus_.frames_of(rows);
      int64_t next = stored.begin + (wanted.begin - frame);  // in stored order
      frame += stored.size();
      if (next >= stored.end) continue;
      for (int64_t row = corpus_.row_at(rows, next); next < stored.end; ++row) {
        if (row == rows.end) corpus_.refuse(rows);
        const Range own = corpus_.frames_of({row, row + 1});
        if (own.begin > next || own.end < next || own.end > stored.end) corpus_.refuse(rows);
        const int64_t size = std::min(own.end - next, wanted.size());
        if (size == 0) continue;
        visit(corpus_.first_row() + row, Range{next - own.begin, next - own.begin + size});
        next += size;
        wanted.begin += size;
        if (wanted.size() == 0) return;
      }
    }
  }
  corpus_.refuse({0, corpus_.rows()});
}

}  // namespace batchloom
