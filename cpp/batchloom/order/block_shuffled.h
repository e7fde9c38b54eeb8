#pragma once

#include "batchloom/order/order.h"

namespace batchloom {

// A shuffle for data larger than memory. Blocks of consecutive rows come in random order, and the
// rows of every few blocks are shuffled together.
class BlockShuffled final : public Order {
 public:
  BlockShuffled(int64_t rows, int64_t block) : rows_(rows), block_(block) {}

  int64_t size() const override { return rows_; }
  RowReader reader(Key seed, int64_t epoch) const override;
  HintReader hints(Key seed, int64_t epoch) const override;

 private:
  int64_t rows_;
  int64_t block_;
};

}  // namespace batchloom
