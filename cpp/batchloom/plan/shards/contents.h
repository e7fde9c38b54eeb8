// What `ByShard` needs to know of the plan inside it.
#pragma once

#include <optional>

#include "batchloom/plan/plan.h"

namespace batchloom {

// What a window has of one shard.
struct ShardPiece {
  int64_t shard;
  std::optional<Key> key;  // for the shard's own order in this pass, if it is shuffled
  Range own;               // in that order
  int64_t at;              // where it begins, counted from the window's first unit
};

// Pieces of shards that lie end to end, and whose units are mixed.
struct ShardWindow {
  std::vector<ShardPiece> pieces;
  Key key;

  // The last piece that begins at or before `at`, or else the first.
  size_t find(int64_t at) const {
    size_t found = 0;
    for (size_t span = pieces.size(); span > 1; span -= span / 2) {
      found += pieces[found + span / 2].at <= at ? span / 2 : 0;
    }
    return found;
  }
};

// What the shards hold, as units that are dealt out whole: rows, lines, or the batches of buckets.
class ShardContents {
 public:
  // Adds these units of a window to a selection. It is called from any thread.
  using Writer = std::function<void(std::span<const int64_t> units, Selection&)>;

  // A unit takes `length` of the shards' sizes, and reads so much more to each side.
  struct Unit {
    int64_t length = 1;
    int64_t before = 0;
    int64_t after = 0;
  };

  virtual ~ShardContents() = default;

  // Of each shard, the same in every epoch.
  virtual std::span<const int64_t> sizes() const = 0;
  virtual Unit unit() const { return {}; }
  // Whether a unit is a whole batch, and not one line of it.
  virtual bool holds_batches() const { return false; }

  virtual Writer open(ShardWindow window) const = 0;

  // For `steps` batches of up to `units` each. With `repeats`, a unit may come twice.
  virtual std::vector<ShapeClass> shape_classes(int64_t units, int64_t steps,
                                                bool repeats) const = 0;
};

// The first row of each shard, and then the number of all rows.
inline std::vector<int64_t> first_rows(std::span<const int64_t> shard_rows) {
  std::vector<int64_t> firsts{0};
  for (const int64_t rows : shard_rows) firsts.push_back(firsts.back() + rows);
  return firsts;
}

}  // namespace batchloom
