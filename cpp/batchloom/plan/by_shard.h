#pragma once

#include <memory>

#include "batchloom/order/blend.h"
#include "batchloom/plan/shards/contents.h"

namespace batchloom {

// Shards shuffled and laid end to end, as a tape of which each host takes one stretch. The host
// cuts its stretch into windows of a few shards, and shuffles the units of each.
//
// So a host reads its share and at most two shards more, whatever their sizes. The number of hosts
// at an epoch's start settles its batches. Later ones only share out what is left of them.
//
// With a blend each part has a tape of its own, on which pass follows pass across epochs.
class ByShard final : public Plan {
 public:
  struct Settings {
    int64_t batch_size;  // in units
    int64_t window;
    bool shuffle;
    bool drop_last;
  };

  // `part_shards` counts the shards of each part. Without a blend there is one.
  ByShard(std::shared_ptr<const ShardContents> contents, std::span<const int64_t> part_shards,
          std::shared_ptr<const Blend> blend, Settings settings);

  int64_t steps() const override {
    return batch_count(units_, settings_.batch_size, settings_.drop_last);
  }
  Schedule schedule(Key seed, int64_t epoch) const override;
  ShardingRules sharding() const override;
  std::vector<ShapeClass> shape_classes() const override;

 private:
  class Deal;

  std::shared_ptr<const ShardContents> contents_;
  std::shared_ptr<const Blend> blend_;
  Settings settings_;
  std::vector<Range> parts_;  // the shards of each
  int64_t units_;             // in an epoch
};

}  // namespace batchloom
