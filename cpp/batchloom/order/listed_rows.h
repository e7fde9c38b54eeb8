#pragma once

#include <algorithm>

#include "batchloom/order/order.h"

namespace batchloom {

// An order that has been drawn already, as a drop-in's is from the caller's own generator.
class ListedRows final : public Order {
 public:
  // The rows are borrowed for the life of the order.
  explicit ListedRows(std::span<const int64_t> rows) : rows_(rows) {}

  int64_t size() const override { return std::ssize(rows_); }

  RowReader reader(Key, int64_t) const override {
    return [this](int64_t first, std::span<int64_t> rows) {
      std::ranges::copy(rows_.subspan(first, rows.size()), rows.begin());
    };
  }

 private:
  std::span<const int64_t> rows_;
};

}  // namespace batchloom
