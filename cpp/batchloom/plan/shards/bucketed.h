#pragma once

#include <memory>

#include "batchloom/plan/buckets.h"
#include "batchloom/plan/shards/contents.h"

namespace batchloom {

// A unit is a batch of `Buckets`. Each shard brings batches of its own, so that their count does
// not depend on which shards meet. In a window, the batches of one bucket then trade their rows.
class ShardBuckets final : public ShardContents {
 public:
  ShardBuckets(std::shared_ptr<const Buckets> buckets, std::span<const int64_t> rows);

  std::span<const int64_t> sizes() const override { return counts_; }
  bool holds_batches() const override { return true; }
  Writer open(ShardWindow window) const override;
  std::vector<ShapeClass> shape_classes(int64_t units, int64_t steps, bool repeats) const override;

  // The sequences or windows of each shard.
  std::vector<int64_t> entries() const;

 private:
  struct Batch {
    int64_t group;
    Range members;
  };

  std::shared_ptr<const Buckets> buckets_;
  std::vector<Indices> members_;             // of each group, shard after shard
  std::vector<std::vector<Batch>> batches_;  // of each shard
  std::vector<int64_t> counts_;              // of those
};

}  // namespace batchloom
