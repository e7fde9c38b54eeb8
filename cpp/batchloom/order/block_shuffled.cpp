#include "batchloom/order/block_shuffled.h"

#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

constexpr int64_t kBlocksTogether = 16;

enum Purpose { kBlocks, kShortBlock, kRows };

// All rows, block after block in a random order, cut into groups of about kBlocksTogether blocks.
class Groups {
 public:
  Groups(int64_t rows, int64_t block, Key key)
      : rows_(rows),
        block_(block),
        group_rows_(block > rows / kBlocksTogether ? rows : block * kBlocksTogether),
        blocks_(rows / block, key.child(kBlocks)) {
    const auto before = static_cast<int64_t>(key.child(kShortBlock).below(rows / block + 1, 0));
    short_block_ = {before * block, before * block + rows % block};
  }

  int64_t group_of(int64_t position) const { return position / group_rows_; }

  Range positions(int64_t group) const {
    const int64_t begin = group <= rows_ / group_rows_ ? group * group_rows_ : rows_;
    return {begin, begin + std::min(group_rows_, rows_ - begin)};
  }

  // The source rows of a group, as runs of consecutive rows.
  void runs(int64_t group, std::vector<Range>& runs) const {
    runs.clear();
    const auto [begin, end] = positions(group);
    for (int64_t position = begin; position < end; position += runs.back().size()) {
      const Range run = run_from(position);
      runs.push_back({run.begin, run.begin + std::min(run.size(), end - position)});
    }
  }

 private:
  // From the row at `position` to the end of its block.
  Range run_from(int64_t position) const {
    if (position >= short_block_.end) {
      position -= short_block_.size();
    } else if (position >= short_block_.begin) {
      return {rows_ - (short_block_.end - position), rows_};
    }
    const int64_t first = blocks_[position / block_] * block_;
    return {first + position % block_, first + block_};
  }

  int64_t rows_;
  int64_t block_;
  int64_t group_rows_;
  Permutation blocks_;
  Range short_block_;  // its positions
};

// Turns positions within a group into the rows that `runs` has there.
void resolve(std::span<const Range> runs, std::span<int64_t> rows) {
  int64_t starts[kBlocksTogether + 3] = {};  // a group may begin and end inside a block
  for (size_t run = 1; run < runs.size(); ++run)
    starts[run] = starts[run - 1] + runs[run - 1].size();
  for (int64_t& row : rows) {
    size_t run = 0;
    for (size_t later = 1; later < runs.size(); ++later) run += starts[later] <= row;
    row += runs[run].begin - starts[run];
  }
}

}  // namespace

Schedule BlockShuffled::schedule(Key seed, int64_t epoch) const {
  const Key key = seed.child(epoch);
  return [this, key, groups = Groups(rows_, block_, key)](int64_t step, Selection& selection) {
    int64_t position = step * batch_size_;
    selection.rows.resize(std::min(batch_size_, rows_ - position));
    ReadAheadHint& near = selection.hint;
    for (std::span rest(selection.rows); !rest.empty();) {
      near.number = groups.group_of(position);
      const Range group = groups.positions(near.number);
      const auto rows = rest.first(std::min<int64_t>(std::ssize(rest), group.end - position));
      Permutation(group.size(), key.child(kRows).child(near.number))
          .read(position - group.begin, rows);
      groups.runs(near.number, near.current);
      resolve(near.current, rows);
      position += std::ssize(rows);
      rest = rest.subspan(rows.size());
    }
    groups.runs(near.number + 1, near.next);
  };
}

}  // namespace batchloom
