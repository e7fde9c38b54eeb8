#pragma once

#include "batchloom/core/memory.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// One epoch's batches, of any sizes, as a user's function has listed them.
class ListedBatches final : public Plan {
 public:
  // Batch i is the rows from `offsets[i]` to `offsets[i + 1]`: at least one, and at most `largest`.
  ListedBatches(std::span<const int64_t> rows, std::span<const int64_t> offsets, int64_t largest,
                bool drop_last)
      : rows_(rows.begin(), rows.end()),
        offsets_(offsets.begin(), offsets.end()),
        largest_(largest),
        drop_last_(drop_last) {}

  int64_t steps() const override { return std::ssize(offsets_) - 1; }

  Schedule schedule(Key, int64_t) const override {
    return [this](int64_t step, Selection& selection) {
      selection.rows.assign(rows_.begin() + offsets_[step], rows_.begin() + offsets_[step + 1]);
    };
  }

  ShardingRules sharding() const override { return {.drop_last = drop_last_, .uneven = true}; }

  std::vector<ShapeClass> shape_classes() const override {
    return {{largest_, largest_, steps(), {}}};
  }

 private:
  Indices rows_;
  Indices offsets_;
  int64_t largest_;
  bool drop_last_;
};

}  // namespace batchloom
