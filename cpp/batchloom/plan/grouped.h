#pragma once

#include "batchloom/core/memory.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Batches of so many classes, with so many rows of each, class after class.
//
// The classes wait in a shuffled queue, and each has a queue of its rows. Every class comes once in
// a pass over the classes, so the number of that pass says how far its own queue has moved. All
// queues run on across epochs.
class Grouped final : public Plan {
 public:
  struct Settings {
    int64_t classes;
    int64_t per_class;
    int64_t least_rows;  // at least 1; smaller classes are left out, but `classes` must remain
    int64_t batches;
    bool drop_last;
  };

  // `class_sizes[label]` is the number of rows that have that label.
  Grouped(std::span<const int64_t> labels, std::span<const int64_t> class_sizes, Settings settings);

  int64_t steps() const override { return settings_.batches; }
  Schedule schedule(Key seed, int64_t epoch) const override;
  ShardingRules sharding() const override;
  std::vector<ShapeClass> shape_classes() const override;

 private:
  int64_t batch_size() const { return settings_.classes * settings_.per_class; }

  Settings settings_;
  Indices rows_;                // sorted by label
  std::vector<Range> members_;  // of each class that is drawn, in `rows_`
};

}  // namespace batchloom
