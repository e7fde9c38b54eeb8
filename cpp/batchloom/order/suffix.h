#pragma once

#include <memory>

#include "batchloom/order/order.h"

namespace batchloom {

// An order without its first rows.
class Suffix final : public Order {
 public:
  Suffix(std::shared_ptr<const Order> whole, int64_t skipped)
      : whole_(std::move(whole)), skipped_(skipped) {}

  int64_t size() const override { return whole_->size() - skipped_; }

  RowReader reader(Key seed, int64_t epoch) const override {
    return [this, read = whole_->reader(seed, epoch)](int64_t first, std::span<int64_t> rows) {
      read(skipped_ + first, rows);
    };
  }

 private:
  std::shared_ptr<const Order> whole_;
  int64_t skipped_;
};

}  // namespace batchloom
