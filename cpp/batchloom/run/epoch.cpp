#include "batchloom/run/epoch.h"

namespace batchloom {
namespace {

// A label that neither plans nor augmentations give to a child of the seed.
constexpr uint64_t kSharding = UINT64_MAX - 1;

// Arranged for the world size at which the epoch begins.
Sharder shard_whole_epoch(const Plan& plan, Key seed, int64_t epoch, int64_t ranks, bool by_class) {
  const ShardingRules rules = plan.sharding();
  const Key key = seed.child(kSharding).child(epoch);
  const int64_t extra = rules.recut && !by_class ? (ranks - plan.steps() % ranks) % ranks : 0;
  Sharder sharder(extra > 0 ? rules.recut(seed, epoch, extra)
                            : BatchList{plan.schedule(seed, epoch), plan.steps()},
                  rules, key);
  if (rules.lanes || ranks == 1) return sharder;
  if (by_class) {
    sharder.arrange_by_class(ranks, Epoch::steps_for(plan, ranks, true));
  } else {
    sharder.arrange(ranks);
  }
  return sharder;
}

}  // namespace

Epoch::Epoch(std::shared_ptr<const Plan> plan, uint64_t seed, int64_t number, int64_t rank,
             int64_t ranks, std::span<const StepsAtWorldSize> earlier, bool by_class,
             std::vector<ShapeClass> fixed_shapes)
    : plan_(std::move(plan)),
      sharder_(shard_whole_epoch(*plan_, Key(seed), number,
                                 earlier.empty() ? ranks : earlier[0].ranks,
                                 by_class && plan_->sharding().many_classes)),
      seed_(seed),
      number_(number),
      augmentation_key_(augmentation_key(seed, number)),
      fixed_shapes_(std::move(fixed_shapes)),
      lanes_(plan_->sharding().lanes),
      rank_(rank),
      ranks_(ranks) {
  for (size_t stage = 0; stage < earlier.size(); ++stage) {
    sharder_.advance(earlier[stage].steps);
    const int64_t next = stage + 1 < earlier.size() ? earlier[stage + 1].ranks : ranks;
    if (by_class && plan_->sharding().many_classes) {
      sharder_.arrange_by_class(next, 0);
    } else if (!lanes_) {
      sharder_.arrange(next);
    }
  }
}

int64_t Epoch::steps_for(const Plan& plan, int64_t ranks, bool by_class) {
  const ShardingRules rules = plan.sharding();
  if (rules.lanes || ranks == 1) return plan.steps();
  if (!by_class || !rules.many_classes) return batch_count(plan.steps(), ranks, rules.drop_last);
  const std::vector<ShapeClass> classes = plan.shape_classes();
  int64_t steps = 0;
  for (const ShapeClass& each : classes) steps += divide_up(each.batches, ranks);
  // Where a class's batches vary between epochs, that sum may exceed what any one epoch needs.
  return std::min({steps, plan.steps(), divide_up(plan.steps(), ranks) + std::ssize(classes)});
}

std::vector<ShapeClass> Epoch::shape_classes_for(const Plan& plan, int64_t ranks) {
  std::vector<ShapeClass> classes = plan.shape_classes();
  if (plan.sharding().lanes) {
    for (ShapeClass& each : classes) each.lines = each.entries = divide_up(each.lines, ranks);
  }
  return classes;
}

void Epoch::prepare(int64_t step) const {
  if (step < steps()) plan_->prepare(seed_, number_, sharder_.first_batch(step));
}

void Epoch::select(int64_t step, int64_t rank, Selection& selection) const {
  selection.clear();
  if (lanes_) selection.lanes = even_share(lanes_, ranks_, rank);
  selection.key = augmentation_key_.child(sharder_.select(step, lanes_ ? 0 : rank, selection));
  if (fixed_shapes_.empty()) return;
  const ShapeClass& shape = fixed_shapes_.at(selection.shape_class);
  selection.pad(shape.lines, shape.entries, shape.widths);
}

}  // namespace batchloom
