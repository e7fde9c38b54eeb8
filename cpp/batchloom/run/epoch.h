#pragma once

#include <memory>

#include "batchloom/plan/plan.h"

namespace batchloom {

// One epoch's schedule, together with the plan that it may refer to.
class Epoch {
 public:
  Epoch(std::shared_ptr<const Plan> plan, uint64_t seed, int64_t number)
      : plan_(std::move(plan)), schedule_(plan_->schedule(Key(seed), number)) {}

  int64_t steps() const { return plan_->steps(); }
  void select(int64_t step, Selection& selection) const { schedule_(step, selection); }

 private:
  std::shared_ptr<const Plan> plan_;
  Schedule schedule_;
};

}  // namespace batchloom
