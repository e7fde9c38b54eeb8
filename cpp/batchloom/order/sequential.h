#pragma once

#include <numeric>

#include "batchloom/order/order.h"

namespace batchloom {

class Sequential final : public Order {
 public:
  explicit Sequential(int64_t rows) : rows_(rows) {}

  int64_t size() const override { return rows_; }

  RowReader reader(Key, int64_t) const override {
    return
        [](int64_t first, std::span<int64_t> rows) { std::iota(rows.begin(), rows.end(), first); };
  }

 private:
  int64_t rows_;
};

}  // namespace batchloom
