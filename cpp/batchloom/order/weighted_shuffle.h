#pragma once

#include <vector>

#include "batchloom/order/order.h"

namespace batchloom {

// Draws by weight without replacement. Each row waits an exponential time whose rate is its weight,
// and rows come in order of arrival (Efraimidis and Spirakis, "Weighted Random Sampling with a
// Reservoir", 2006).
class WeightedShuffle final : public Order {
 public:
  // Weights are finite and not negative, and at least `draws` of them are positive.
  WeightedShuffle(std::span<const double> weights, int64_t draws)
      : weights_(weights.begin(), weights.end()), draws_(draws) {}

  int64_t size() const override { return draws_; }
  RowReader reader(Key seed, int64_t epoch) const override;

 private:
  std::vector<double> weights_;
  int64_t draws_;
};

}  // namespace batchloom
