#pragma once

#include <optional>

#include "batchloom/order/mixer.h"
#include "batchloom/order/part_queues.h"
#include "batchloom/order/weighted_draws.h"
#include "batchloom/plan/detail/batch_runs.h"
#include "batchloom/plan/detail/bucket_rules.h"
#include "batchloom/plan/detail/draw_chances.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Full batches of sequences of like length, drawn from the parts of a concatenation by weight.
//
// What one part has in one bucket is a cell, with a queue of its own. One mixer gives each step to
// a bucket, and that bucket's mixer gives each row of the batch to a cell. Their weights are such
// that all rows of a part come equally often.
class MixedBuckets final : public Plan {
 public:
  // Without `recuts`, ranks always split the last batches.
  MixedBuckets(BucketRules rules, const MixSettings& mix, int64_t batches, Mixer::Spread spread,
               bool recuts);

  int64_t steps() const override { return batches_; }
  Schedule schedule(Key seed, int64_t epoch) const override;
  ShardingRules sharding() const override;
  std::vector<ShapeClass> shape_classes() const override;  // one for each of `boundaries`

  // The boundaries of the buckets that can be drawn.
  std::vector<int64_t> boundaries() const;

  // How many sequences or windows each part has to draw from.
  const std::vector<int64_t>& part_entries() const { return part_entries_; }

 private:
  struct DrawnBucket : Bucket {
    int64_t rows_per_batch;
    int64_t first_cell;
    Mixer cells;
    std::vector<int64_t> widths;
    std::vector<PadSpec> pad_specs;
  };

  // Writes the batch at some positions of a bucket's endless run of draws.
  using BatchReader = std::function<void(BatchRuns::Batch, int64_t step, Selection&)>;

  double add_bucket(const Bucket& bucket, const DrawChances& chances, Indices& cell_sizes);
  BatchReader reader(Key seed, int64_t epoch) const;
  BatchList recut(Key seed, int64_t epoch, int64_t extra) const;

  BucketRules rules_;
  int64_t batches_;
  bool recuts_;
  Mixer::Spread spread_;    // of the rows in a bucket
  int64_t most_draws_ = 0;  // in an epoch
  BucketMembers members_;
  std::vector<DrawnBucket> buckets_;
  std::optional<Mixer> bucket_mixer_;
  std::optional<PartQueues> queues_;     // of the cells
  std::vector<WeightedDraws> weighted_;  // in place of the queues, if each row has a weight
  std::vector<int64_t> part_entries_;
};

}  // namespace batchloom
