#pragma once

#include "batchloom/plan/plan.h"

namespace batchloom {

// A shuffle for data larger than memory. Blocks of consecutive rows come in random order, and the
// rows of every few blocks are shuffled together.
class BlockShuffled final : public Plan {
 public:
  BlockShuffled(int64_t rows, int64_t block, int64_t batch_size, bool drop_last)
      : rows_(rows), block_(block), batch_size_(batch_size), drop_last_(drop_last) {}

  int64_t steps() const override { return batch_count(rows_, batch_size_, drop_last_); }
  Schedule schedule(Key seed, int64_t epoch) const override;
  ShardingRules sharding() const override { return {.drop_last = drop_last_}; }

 private:
  int64_t rows_;
  int64_t block_;
  int64_t batch_size_;
  bool drop_last_;
};

}  // namespace batchloom
