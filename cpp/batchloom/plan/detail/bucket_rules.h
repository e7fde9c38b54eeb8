// What decides the bucket of a sequence, and how many of a bucket's sequences fit into a batch.
#pragma once

#include <algorithm>

#include "batchloom/core/selection.h"
#include "batchloom/plan/detail/histogram.h"
#include "batchloom/plan/detail/overlong.h"

namespace batchloom {

// A ragged column as buckets see it. The lengths are borrowed for the life of the plan.
struct BucketColumn {
  std::span<const int64_t> lengths;
  int64_t pad_multiple = 1;
  int64_t budget = 0;         // on rows times padded length; 0 for none
  int64_t limit = INT64_MAX;  // the longest sequence that fits
  bool like_key = false;      // whether it is cut and padded along with the key
};

struct BucketSettings {
  int64_t key = 0;  // the column that decides the buckets
  int64_t max_rows = INT64_MAX;
  std::vector<int64_t> boundaries;  // rising; fitted if empty
  int64_t bucket_count = 0;         // to fit; 0 for the default
  int64_t quadratic_length = 0;     // see `token_cost`
  bool pad_to_boundary = false;
  Overlong overlong = Overlong::skip;
  int64_t overlap = 0;
  bool shuffle = true;
  int64_t shards = 1;  // that are batched apart, so that the default count must suit one
};

// What a row of padded length n takes of a budget: n, plus n^2 / quadratic_length unless that is 0.
int64_t token_cost(int64_t padded_length, int64_t quadratic_length);

// The greatest length up to `most` that is within `budget` once it has been rounded up to each of
// `multiples` in turn, or 0.
int64_t longest_within(int64_t budget, int64_t most, std::span<const int64_t> multiples,
                       int64_t quadratic_length);

struct Bucket {
  int64_t boundary = 0;
  int64_t width = 0;  // the most that its key is padded to
  Range members;
};

// Sequences, or the windows of split ones, bucket after bucket.
struct BucketMembers {
  std::vector<Bucket> buckets;
  Indices rows;
  Indices starts;  // their first frames, if sequences are split

  std::span<const int64_t> rows_of(Range members) const {
    return std::span(rows).subspan(members.begin, members.size());
  }
};

class BucketRules {
 public:
  BucketRules(std::vector<BucketColumn> columns, BucketSettings settings);

  const BucketSettings& settings() const { return settings_; }
  const BucketColumn& key() const { return columns_[settings_.key]; }

  // Calls visit(row, window) for each sequence or window that is not skipped.
  template <class Visit>
  void for_each_window(const Visit& visit) const {
    const bool others_can_skip = settings_.overlong == Overlong::skip && columns_.size() > 1;
    policy_.for_each_window(key().lengths, [&](int64_t row, Range window) {
      const auto too_long = [=](const BucketColumn& each) {
        return each.lengths[row] > each.limit;
      };
      if (!others_can_skip || std::ranges::none_of(columns_, too_long)) visit(row, window);
    });
  }

  // Counts the key's padded lengths.
  std::vector<LengthCount> histogram() const;

  // The given boundaries, or as many as suit the `histogram()`, fitted to the lengths that are
  // `drawn`.
  std::vector<int64_t> boundaries(std::span<const LengthCount> counts,
                                  std::span<const LengthCount> drawn) const;

  // Sorts rows into buckets, each in source order. `counts` is the `histogram()`.
  BucketMembers sort(std::span<const int64_t> boundaries,
                     std::span<const LengthCount> counts) const;

  int64_t cost(int64_t width) const { return token_cost(width, settings_.quadratic_length); }
  int64_t batch_cost(int64_t lines, int64_t width) const;
  int64_t batch_cost(const Selection& selection) const;

  // The most rows of this width in a batch, as far as the key is concerned.
  int64_t capacity(int64_t width) const;

  // For each of these rows of a bucket, the most in a batch that the other columns' budgets allow,
  // up to `most`. Empty if only the key has a budget.
  Indices capacities(std::span<const int64_t> rows, int64_t width, int64_t most) const;

  // The most that each column is padded to in a batch of some of these rows of a bucket.
  std::vector<int64_t> widths(std::span<const int64_t> rows, int64_t width) const;
  std::vector<PadSpec> pad_specs(std::span<const int64_t> rows, int64_t width) const;

  // Turns a selection's rows, which count from member `first`, into source rows and windows.
  void resolve(const BucketMembers& members, int64_t first, Key crop_key,
               Selection& selection) const;

 private:
  int64_t default_bucket_count(std::span<const LengthCount> counts) const;

  std::vector<BucketColumn> columns_;
  BucketSettings settings_;
  OverlongPolicy policy_;
};

}  // namespace batchloom
