#pragma once

#include "batchloom/core/memory.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Shares out an epoch's batches among ranks, with no communication: every rank works out the same
// shares.
//
// The batches form a list, and each step takes one for each rank. The last ones are split until the
// list divides evenly. After a change of world size, what is left of the list is shared out again.
class Sharder {
 public:
  // The schedule must outlive the sharder.
  Sharder(const Schedule& schedule, int64_t batches, ShardingRules sharding, Key key)
      : schedule_(schedule), sharding_(std::move(sharding)), key_(key), head_{0, batches} {}

  // Arranges what is left for this many ranks.
  void arrange(int64_t ranks);

  // Removes the first steps of the arrangement.
  void advance(int64_t steps);

  int64_t steps() const { return batch_count(size(), ranks_, sharding_.drop_last); }

  // Returns the batch of the schedule that the selection comes from.
  int64_t select(int64_t step, int64_t rank, Selection& selection) const;

 private:
  struct Shard {
    int64_t batch;
    Range lines;
  };

  int64_t size() const { return head_.size() + std::ssize(tail_); }
  int64_t batch_at(int64_t position) const { return order_.empty() ? position : order_[position]; }
  void match_costs();
  void split_last_batches();

  const Schedule& schedule_;
  ShardingRules sharding_;
  Key key_;
  int64_t ranks_ = 1;
  // The list is whole batches at the positions `head_` of `order_`, and then `tail_`. An empty
  // order stands for the schedule's own, so most plans need no memory here.
  Range head_;
  Indices order_;
  std::vector<Shard> tail_;
};

}  // namespace batchloom
