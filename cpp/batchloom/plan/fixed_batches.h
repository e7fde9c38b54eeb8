#pragma once

#include <algorithm>
#include <memory>

#include "batchloom/order/order.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Cuts an order into batches of one size, and a shorter last one.
class FixedBatches final : public Plan {
 public:
  FixedBatches(std::shared_ptr<const Order> order, int64_t batch_size, bool drop_last)
      : order_(std::move(order)), batch_size_(batch_size), drop_last_(drop_last) {}

  int64_t steps() const override { return batch_count(order_->size(), batch_size_, drop_last_); }

  Schedule schedule(Key seed, int64_t epoch) const override {
    return [this, read = order_->reader(seed, epoch), hint = order_->hints(seed, epoch)](
               int64_t step, Selection& selection) {
      const int64_t first = step * batch_size_;
      selection.rows.resize(std::min(batch_size_, order_->size() - first));
      read(first, selection.rows);
      if (hint) hint(first + selection.size() - 1, selection.hint);
    };
  }

  ShardingRules sharding() const override { return {.drop_last = drop_last_}; }

  std::vector<ShapeClass> shape_classes() const override {
    const int64_t most = std::min(batch_size_, order_->size());
    return {{most, most, steps(), {}}};
  }

 private:
  std::shared_ptr<const Order> order_;
  int64_t batch_size_;
  bool drop_last_;
};

}  // namespace batchloom
