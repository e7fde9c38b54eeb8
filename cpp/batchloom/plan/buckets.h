#pragma once

#include "batchloom/plan/detail/batch_runs.h"
#include "batchloom/plan/detail/bucket_rules.h"
#include "batchloom/plan/detail/capacity_groups.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Batches of sequences of like length.
//
// The pattern is fixed once: groups of rows, any of which may share a batch, and the number of
// batches in each. An epoch only permutes each group and the batches, so it costs nothing to plan,
// and the step count never changes. A group is a bucket, unless a second budget divides that.
class Buckets final : public Plan {
 public:
  struct Summary {
    int64_t boundary = 0;
    int64_t rows = 0;
    int64_t batches = 0;
  };

  // Without `widens`, groups are always tight. Without `recuts`, ranks always split the last
  // batches.
  Buckets(BucketRules rules, bool widens, bool recuts);

  int64_t steps() const override { return runs_.size(); }
  Schedule schedule(Key seed, int64_t epoch) const override;
  ShardingRules sharding() const override;
  std::vector<ShapeClass> shape_classes() const override;  // one for each group

  const std::vector<Summary>& buckets() const { return summaries_; }

  // A group's members: their rows, and how many fit into a batch.
  int64_t groups() const { return std::ssize(groups_); }
  std::span<const int64_t> rows_in(int64_t group) const {
    return members_.rows_of(groups_[group].members);
  }
  int64_t capacity_of(int64_t group) const { return groups_[group].rows_per_batch; }
  std::vector<int64_t> group_boundaries() const;
  // Makes a batch of a selection whose rows are numbers of this group's members.
  void resolve(int64_t group, Key crop_key, Selection& selection) const;

 private:
  struct Group : CapacityGroup {
    int64_t bucket;
    std::vector<PadSpec> pad_specs;
  };

  Indices sort_by_capacity(const Bucket& bucket, int64_t most);
  Schedule schedule(Key key, BatchRuns runs) const;

  BucketRules rules_;
  BucketMembers members_;
  bool recuts_ = false;
  std::vector<Group> groups_;
  BatchRuns runs_;  // one for each group
  std::vector<Summary> summaries_;
};

}  // namespace batchloom
