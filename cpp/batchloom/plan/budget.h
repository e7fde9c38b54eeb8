#pragma once

#include "batchloom/plan/detail/bin_packing.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Batches of graphs within limits on nodes, edges and graphs at once.
class Budget final : public Plan {
 public:
  using Size = std::array<int64_t, 3>;

  // `limits` are on nodes, edges and graphs. Each graph fits them by itself.
  Budget(std::span<const int64_t> nodes, std::span<const int64_t> edges, Size limits, bool shuffle);

  int64_t steps() const override { return bins_ ? bins_->count() : std::ssize(starts_) - 1; }
  Schedule schedule(Key seed, int64_t epoch) const override;
  ShardingRules sharding() const override { return {.uneven = true}; }
  std::vector<ShapeClass> shape_classes() const override;

 private:
  std::optional<GraphBins> bins_;  // if shuffled
  Indices starts_;                 // if not: the first graph of each batch, and the end
};

}  // namespace batchloom
