// Draws from the parts of a concatenation by weight, each part through its own shuffled queue.
#pragma once

#include <vector>

#include "batchloom/order/order.h"
#include "batchloom/order/quotas.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// For each part, one shuffle of its rows after another, without end.
class PartQueues {
 public:
  explicit PartQueues(std::span<const int64_t> part_sizes);

  // Writes rows of the whole concatenation. The part must not be empty.
  void read(Key key, int64_t part, int64_t first, std::span<int64_t> rows) const;

 private:
  std::vector<int64_t> starts_;
};

// Chooses a part for each row.
class MixedRows final : public Order {
 public:
  MixedRows(std::span<const int64_t> part_sizes, std::span<const double> weights, int64_t draws)
      : queues_(part_sizes), quotas_(weights, draws), draws_(draws) {}

  int64_t size() const override { return draws_; }
  RowReader reader(Key seed, int64_t epoch) const override;

 private:
  PartQueues queues_;
  Quotas quotas_;
  int64_t draws_;
};

// Chooses a part for each batch.
class MixedBatches final : public Plan {
 public:
  MixedBatches(std::span<const int64_t> part_sizes, std::span<const double> weights, int64_t draws,
               int64_t batch_size)
      : queues_(part_sizes),
        full_quotas_(weights, draws / batch_size),
        short_quotas_(weights, 1),
        draws_(draws),
        batch_size_(batch_size) {}

  int64_t steps() const override { return divide_up(draws_, batch_size_); }
  Schedule schedule(Key seed, int64_t epoch) const override;

 private:
  PartQueues queues_;
  // The epochs' short last batches take turns of their own, so each kind of turn has one size.
  Quotas full_quotas_;
  Quotas short_quotas_;
  int64_t draws_;
  int64_t batch_size_;
};

}  // namespace batchloom
