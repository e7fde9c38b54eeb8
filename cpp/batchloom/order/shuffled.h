#pragma once

#include "batchloom/core/permutation.h"
#include "batchloom/order/order.h"

namespace batchloom {

class Shuffled final : public Order {
 public:
  explicit Shuffled(int64_t rows) : rows_(rows) {}

  int64_t size() const override { return rows_; }

  Permutation permutation(Key seed, int64_t epoch) const { return {rows_, seed.child(epoch)}; }

  RowReader reader(Key seed, int64_t epoch) const override {
    return [order = permutation(seed, epoch)](int64_t first, std::span<int64_t> rows) {
      order.read(first, rows);
    };
  }

 private:
  int64_t rows_;
};

}  // namespace batchloom
