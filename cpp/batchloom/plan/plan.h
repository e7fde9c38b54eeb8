#pragma once

#include <functional>

#include "batchloom/core/random.h"
#include "batchloom/core/selection.h"

namespace batchloom {

// Writes the selection for a step of one epoch. It is a pure function, called from any thread and
// in any order, and it may refer to the plan that made it.
using Schedule = std::function<void(int64_t step, Selection&)>;

// Says which rows make each batch. Reads counts and lengths, never payloads.
class Plan {
 public:
  virtual ~Plan() = default;

  // The same in every epoch.
  virtual int64_t steps() const = 0;
  virtual Schedule schedule(Key seed, int64_t epoch) const = 0;
};

}  // namespace batchloom
