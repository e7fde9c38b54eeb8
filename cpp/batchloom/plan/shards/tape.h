#pragma once

#include <deque>
#include <memory>

#include "batchloom/core/permutation.h"
#include "batchloom/plan/shards/contents.h"

namespace batchloom {

// One part's shards end to end, each pass in a new order, and cut into units. A turn is a unit's
// number on the tape. The methods may be called from any thread, and after a fork.
class Tape {
 public:
  struct Settings {
    int64_t window;     // in shards
    int64_t alignment;  // a window's units are a multiple of this, unless it ends a stretch
    bool shuffle;
    bool endless;  // or else it has one pass
  };

  // Which unit of a window each of its turns gives.
  struct Order {
    Range turns;
    std::optional<Permutation> mixed;  // of the first units; any other runs over a pass's end

    void read(int64_t first_turn, std::span<int64_t> units) const;
  };

  // A window that is ready to be read.
  struct Open : Order {
    ShardContents::Writer write;
  };

  // It refers to the contents.
  Tape(const ShardContents& contents, Range shards, Key key, Settings settings);

  // The turns of the window that has `turn`, for a host that takes `stretch`.
  Range window_at(Range stretch, int64_t turn) const;

  // The shards that a window reads from this turn on. It opens nothing.
  std::vector<int64_t> shards_read(Range window, int64_t first_turn) const;

  // The window that has this turn, if it is among the few that were opened last. Otherwise null.
  std::shared_ptr<const Open> recent(int64_t turn) const;
  std::shared_ptr<const Open> open(Range window) const;

 private:
  // The shards of one pass that are not empty.
  struct Layout {
    int64_t pass;
    std::vector<int64_t> shards;
    std::vector<int64_t> starts;  // on the tape, and then the pass's end

    int64_t find(int64_t at) const {
      return std::ranges::upper_bound(starts, at) - starts.begin() - 1;
    }
  };

  std::shared_ptr<const Layout> layout(int64_t pass) const;
  Order order_of(Range window) const;
  ShardWindow pieces_of(Range window) const;

  const ShardContents* contents_;
  ShardContents::Unit unit_;
  Range shards_;
  Key key_;
  Settings settings_;
  int64_t size_ = 0;  // of a pass
  // The latest first. A mutex in the .cpp file guards them.
  mutable std::deque<std::shared_ptr<const Layout>> layouts_;
  mutable std::deque<std::shared_ptr<const Open>> windows_;
};

}  // namespace batchloom
