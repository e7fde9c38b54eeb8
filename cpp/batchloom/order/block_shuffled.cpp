#include "batchloom/order/block_shuffled.h"

#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

constexpr int64_t kBlocksTogether = 16;
constexpr size_t kMostRuns = kBlocksTogether + 3;  // a group may begin and end inside a block

using Runs = std::array<Range, kMostRuns>;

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
  std::span<const Range> runs(int64_t group, Runs& storage) const {
    size_t count = 0;
    const auto [begin, end] = positions(group);
    for (int64_t position = begin; position < end; position += storage[count++].size()) {
      const Range run = run_from(position);
      storage[count] = {run.begin, run.begin + std::min(run.size(), end - position)};
    }
    return {storage.data(), count};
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
  int64_t starts[kMostRuns] = {};
  for (size_t run = 1; run < runs.size(); ++run)
    starts[run] = starts[run - 1] + runs[run - 1].size();
  for (int64_t& row : rows) {
    size_t run = 0;
    for (size_t later = 1; later < runs.size(); ++later) run += starts[later] <= row;
    row += runs[run].begin - starts[run];
  }
}

}  // namespace

RowReader BlockShuffled::reader(Key seed, int64_t epoch) const {
  const Key key = seed.child(epoch);
  return [key, groups = Groups(rows_, block_, key)](int64_t position, std::span<int64_t> rest) {
    Runs storage;
    while (!rest.empty()) {
      const int64_t number = groups.group_of(position);
      const Range group = groups.positions(number);
      const auto rows = rest.first(std::min<int64_t>(std::ssize(rest), group.end - position));
      Permutation(group.size(), key.child(kRows).child(number)).read(position - group.begin, rows);
      resolve(groups.runs(number, storage), rows);
      position += std::ssize(rows);
      rest = rest.subspan(rows.size());
    }
  };
}

HintReader BlockShuffled::hints(Key seed, int64_t epoch) const {
  return
      [groups = Groups(rows_, block_, seed.child(epoch))](int64_t position, ReadAheadHint& hint) {
        const auto list = [&](int64_t group, std::vector<Range>& out) {
          Runs storage;
          const std::span runs = groups.runs(group, storage);
          out.assign(runs.begin(), runs.end());
        };
        hint.number = groups.group_of(position);
        list(hint.number, hint.current);
        list(hint.number + 1, hint.next);
      };
}

}  // namespace batchloom
