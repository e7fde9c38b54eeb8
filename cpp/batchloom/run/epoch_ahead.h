#pragma once

#include "batchloom/core/background.h"
#include "batchloom/run/epoch.h"

namespace batchloom {

// An epoch that is being planned on another thread, while the one before it runs.
class EpochAhead {
 public:
  explicit EpochAhead(std::function<std::shared_ptr<Epoch>()> plan)
      : planning_([this, plan = std::move(plan)] { epoch_ = plan(); }) {}

  // Null if the planning has failed, or was left behind by a fork.
  std::shared_ptr<Epoch> wait() const { return planning_.wait() ? epoch_ : nullptr; }

 private:
  std::shared_ptr<Epoch> epoch_;
  Background planning_;  // last, since its task writes the other
};

}  // namespace batchloom
