#pragma once

#include <vector>

#include "batchloom/order/order.h"

namespace batchloom {

// Independent draws by weight, each in constant time: Walker's alias method, with the table built
// as in Vose, "A Linear Algorithm for Generating Random Numbers with a Given Distribution", 1991.
class WeightedDraws final : public Order {
 public:
  // Weights are finite and not negative, and one is positive unless `draws` is 0.
  WeightedDraws(std::span<const double> weights, int64_t draws);

  int64_t size() const override { return draws_; }
  RowReader reader(Key seed, int64_t epoch) const override;

 private:
  struct Cell {
    double own_share;  // the chance that a draw which lands here stays here
    int64_t alias;
  };

  std::vector<Cell> cells_;
  int64_t draws_;
};

}  // namespace batchloom
