#include "batchloom/run/epoch.h"

namespace batchloom {
namespace {

// Plans label the seed's children by epoch, which is below 2^63.
constexpr uint64_t kAugmentations = UINT64_MAX;
constexpr uint64_t kDeals = UINT64_MAX - 1;

}  // namespace

Epoch::Epoch(std::shared_ptr<const Plan> plan, uint64_t seed, int64_t number, int64_t rank,
             int64_t ranks, std::span<const Stage> earlier)
    : plan_(std::move(plan)),
      schedule_(plan_->schedule(Key(seed), number)),
      deal_(schedule_, plan_->steps(), plan_->dealing(), Key(seed).child(kDeals).child(number)),
      augmentation_key_(Key(seed).child(kAugmentations).child(number)),
      by_lines_(plan_->dealing().by_lines),
      rank_(rank),
      ranks_(ranks) {
  for (const Stage& stage : earlier) {
    deal_.arrange(by_lines_ ? 1 : stage.ranks);
    deal_.advance(stage.steps);
  }
  deal_.arrange(by_lines_ ? 1 : ranks);
}

int64_t Epoch::steps_for(const Plan& plan, int64_t ranks) {
  const Dealing dealing = plan.dealing();
  return batch_count(plan.steps(), dealing.by_lines ? 1 : ranks, dealing.drop_last);
}

void Epoch::select(int64_t step, int64_t rank, Selection& selection) const {
  selection.clear();
  selection.key = augmentation_key_.child(deal_.select(step, by_lines_ ? 0 : rank, selection));
  if (by_lines_ && ranks_ > 1) selection.keep(even_share(selection.lines(), ranks_, rank));
}

}  // namespace batchloom
