#pragma once

#include "batchloom/plan/detail/histogram.h"
#include "batchloom/plan/detail/overlong.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// A ragged column as `Buckets` sees it. The lengths are borrowed for the life of the plan.
struct BucketColumn {
  std::span<const int64_t> lengths;
  int64_t pad_multiple = 1;
  int64_t budget = 0;         // on rows times padded length; 0 for none
  int64_t limit = INT64_MAX;  // the longest sequence that fits
  bool like_key = false;      // whether it has the lengths of the column that decides the buckets
};

struct BucketSettings {
  int64_t key = 0;  // the column that decides the buckets
  int64_t max_rows = INT64_MAX;
  std::vector<int64_t> boundaries;  // rising; fitted if empty
  int64_t bucket_count = 0;         // to fit; 0 for the default
  int64_t quadratic_length = 0;     // a key of length n costs n + n^2 / this; 0 for just n
  bool pad_to_boundary = false;
  Overlong overlong = Overlong::skip;
  int64_t overlap = 0;
  bool shuffle = true;
};

// Batches of sequences of like length.
//
// The pattern is fixed once: groups of rows, any of which may share a batch, and the number of
// batches in each. An epoch only permutes each group and the batches, so it costs nothing to plan,
// and the step count never changes.
class Buckets final : public Plan {
 public:
  struct Bucket {
    int64_t boundary = 0;
    int64_t rows = 0;
    int64_t batches = 0;
  };

  Buckets(std::vector<BucketColumn> columns, BucketSettings settings);

  int64_t steps() const override { return steps_; }
  Schedule schedule(Key seed, int64_t epoch) const override;
  ShardingRules sharding() const override;

  const std::vector<Bucket>& buckets() const { return buckets_; }

 private:
  struct Group {
    Range members;
    Range batches;
    std::vector<PadSpec> pad_specs;
  };

  const BucketColumn& key() const { return columns_[settings_.key]; }
  template <class Visit>
  void for_each_window(const Visit& visit) const;
  int64_t cost(int64_t padded_length) const;
  int64_t capacity(int64_t padded_length) const;
  int64_t padded_length(const BucketColumn& column, int64_t row) const;
  int64_t default_bucket_count(std::span<const LengthCount> histogram) const;
  void sort_into_buckets();
  void add_bucket(Bucket& bucket, Range members, int64_t width);
  std::vector<int64_t> sort_by_capacity(Range members, int64_t most, int64_t width);
  void add_group(Bucket& bucket, Range members, int64_t rows_per_batch, int64_t width);

  std::vector<BucketColumn> columns_;
  BucketSettings settings_;
  OverlongPolicy policy_;
  std::vector<Bucket> buckets_;
  std::vector<Group> groups_;
  Indices rows_;    // of the members, group after group
  Indices starts_;  // their first frames, if sequences are split
  int64_t steps_ = 0;
};

}  // namespace batchloom
