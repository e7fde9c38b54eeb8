#pragma once

#include <optional>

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
  Sharder(BatchList batches, ShardingRules rules, Key key)
      : schedule_(std::move(batches.schedule)),
        uses_(std::move(batches.uses)),
        rules_(std::move(rules)),
        key_(key),
        head_{0, batches.size} {}

  // Arranges what is left for this many ranks.
  void arrange(int64_t ranks);

  // Arranges what is left so that a step's batches are of one shape class. The last batches of each
  // class are split, and more than that if there would be fewer steps than `least_steps`.
  void arrange_by_class(Hosts hosts, int64_t least_steps);

  // Arranges what is left so that each host takes one stretch of it, whose last batches are split.
  void arrange_by_host(Hosts hosts);

  // Removes the first steps of the arrangement.
  void advance(int64_t steps);

  int64_t steps() const { return batch_count(size(), ranks_, rules_.drop_last); }

  // The schedule's batch that rank 0 has in this step.
  int64_t first_batch(int64_t step) const { return place(step, 0).batch; }

  // The shards that this rank's host reads from `first_step` on, in the order of their first use.
  std::vector<ShardUse> needs(int64_t rank, int64_t first_step) const;

  // Returns the batch of the schedule that the selection comes from.
  int64_t select(int64_t step, int64_t rank, Selection& selection) const;

 private:
  // Some lines of a batch. With none, it is filler.
  struct Portion {
    int64_t batch;
    Range lines;  // in units of `lines_together`
    int64_t shape_class;
  };

  // Consecutive whole batches, or some lines of one.
  struct Run {
    Range positions;
    int64_t batch;  // the first
    std::optional<Range> lines;
  };

  static std::vector<Portion> split(std::span<const Portion> portions, int64_t cuts);
  // Takes portions from the end of a list of `size` with `pop`, and makes up to `missing` more.
  std::vector<Portion> split_last(int64_t size, int64_t missing, int64_t ranks,
                                  const std::function<Portion()>& pop) const;

  int64_t size() const {
    return runs_.empty() ? head_.size() + std::ssize(tail_) : runs_.back().positions.end;
  }
  Run place(int64_t step, int64_t rank) const;
  int64_t batch_at(int64_t position) const { return order_.empty() ? position : order_[position]; }
  Portion whole_batch(int64_t position, Selection& selection) const;
  void match_costs();
  void split_last_batches();

  static void append(std::vector<Run>& runs, Run run);
  Run run_at(int64_t position) const;
  std::vector<Run> runs_in(Range positions) const;
  std::vector<Run> runs_of(int64_t host, int64_t first_step) const;
  void advance_hosts(int64_t steps);

  Schedule schedule_;
  decltype(BatchList::uses) uses_;
  ShardingRules rules_;
  Key key_;
  int64_t ranks_ = 1;
  Hosts hosts_;
  // The list is whole batches at the positions `head_` of `order_`, and then `tail_`. An empty
  // order stands for the schedule's own, so most plans need no memory here.
  Range head_;
  Indices order_;
  std::vector<Portion> tail_;
  std::vector<Run> runs_;  // the list instead, host after host, if it is arranged by them
};

}  // namespace batchloom
