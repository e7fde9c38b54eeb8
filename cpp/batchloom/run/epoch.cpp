#include "batchloom/run/epoch.h"

namespace batchloom {
namespace {

// A label that neither plans nor augmentations give to a child of the seed.
constexpr uint64_t kSharding = UINT64_MAX - 1;

}  // namespace

Epoch::Epoch(std::shared_ptr<const Plan> plan, uint64_t seed, int64_t number, int64_t rank,
             int64_t ranks, std::span<const StepsAtWorldSize> earlier)
    : plan_(std::move(plan)),
      schedule_(plan_->schedule(Key(seed), number)),
      sharder_(schedule_, plan_->steps(), plan_->sharding(),
               Key(seed).child(kSharding).child(number)),
      augmentation_key_(augmentation_key(seed, number)),
      by_lines_(plan_->sharding().by_lines),
      rank_(rank),
      ranks_(ranks) {
  for (const StepsAtWorldSize& stage : earlier) {
    sharder_.arrange(by_lines_ ? 1 : stage.ranks);
    sharder_.advance(stage.steps);
  }
  sharder_.arrange(by_lines_ ? 1 : ranks);
}

int64_t Epoch::steps_for(const Plan& plan, int64_t ranks) {
  const ShardingRules sharding = plan.sharding();
  return batch_count(plan.steps(), sharding.by_lines ? 1 : ranks, sharding.drop_last);
}

void Epoch::select(int64_t step, int64_t rank, Selection& selection) const {
  selection.clear();
  selection.key = augmentation_key_.child(sharder_.select(step, by_lines_ ? 0 : rank, selection));
  if (by_lines_ && ranks_ > 1) selection.keep(even_share(selection.lines(), ranks_, rank));
}

}  // namespace batchloom
