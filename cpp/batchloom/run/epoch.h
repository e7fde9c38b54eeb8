#pragma once

#include <memory>

#include "batchloom/run/sharding.h"

namespace batchloom {

// Steps of an epoch that were taken at another world size.
struct StepsAtWorldSize {
  int64_t ranks;
  int64_t steps;
  int64_t hosts = 1;
};

// What is left of one epoch after the `earlier` steps, as one rank sees it.
class Epoch {
 public:
  // With `by_class`, all ranks have batches of the same shape class in each step. If there
  // are `fixed_shapes`, each batch is padded to that of its class. `hosts` divides `ranks`, and is
  // 1 unless the plan goes by shards.
  Epoch(std::shared_ptr<const Plan> plan, uint64_t seed, int64_t number, int64_t rank,
        int64_t ranks, std::span<const StepsAtWorldSize> earlier, bool by_class,
        std::vector<ShapeClass> fixed_shapes, int64_t hosts);
  Epoch(const Epoch&) = delete;
  Epoch& operator=(const Epoch&) = delete;

  // The steps of a whole epoch.
  static int64_t steps_for(const Plan& plan, int64_t ranks, bool by_class);

  // The plan's shape classes, as each of this many ranks sees them.
  static std::vector<ShapeClass> shape_classes_for(const Plan& plan, int64_t ranks);

  int64_t steps() const { return sharder_.steps(); }
  void select(int64_t step, Selection& selection) const { select(step, rank_, selection); }
  void select(int64_t step, int64_t rank, Selection& selection) const;
  int64_t ranks() const { return ranks_; }
  int64_t hosts() const { return hosts_; }
  std::vector<ShardUse> needs(int64_t rank, int64_t first_step) const {
    return sharder_.needs(rank, first_step);
  }

  // Calls `Plan::prepare` for the step at which a pass begins.
  void prepare(int64_t step) const;
  // Whether its batches should be visited only in order.
  bool prefers_order() const {
    const ShardingRules rules = plan_->sharding();
    return rules.lines_in || rules.by_host;
  }

 private:
  std::shared_ptr<const Plan> plan_;
  Sharder sharder_;
  Key seed_;
  int64_t number_;
  Key augmentation_key_;
  std::vector<ShapeClass> fixed_shapes_;
  int64_t lanes_;
  int64_t rank_;
  int64_t ranks_;
  int64_t hosts_;
};

}  // namespace batchloom
