#pragma once

#include <functional>

#include "batchloom/core/selection.h"

namespace batchloom {

// Writes a batch of one epoch into a cleared selection. It is a pure function, called from any
// thread and in any order, and it may refer to the plan that made it.
using Schedule = std::function<void(int64_t step, Selection&)>;

// How a plan's batches go to several ranks.
struct ShardingRules {
  bool by_lines = false;   // each rank takes its lines of every batch, rather than whole batches
  bool drop_last = false;  // batches that do not fill a last step are dropped, rather than split
  bool uneven = false;     // batches vary in their number of lines, not only the last
  // If set, batches of like cost share a step.
  std::function<int64_t(const Selection&)> cost = nullptr;
  bool shuffle_steps = false;
};

constexpr int64_t batch_count(int64_t rows, int64_t batch_size, bool drop_last) {
  return drop_last ? rows / batch_size : divide_up(rows, batch_size);
}

// Says which rows make each batch. Reads counts and lengths, never payloads.
class Plan {
 public:
  virtual ~Plan() = default;

  // The same in every epoch.
  virtual int64_t steps() const = 0;
  virtual Schedule schedule(Key seed, int64_t epoch) const = 0;
  virtual ShardingRules sharding() const { return {}; }
};

}  // namespace batchloom
