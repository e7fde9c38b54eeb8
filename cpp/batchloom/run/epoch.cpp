#include "batchloom/run/epoch.h"

namespace batchloom {
namespace {

BatchList list_batches(const Plan& plan, Key seed, int64_t epoch, Hosts hosts, bool by_class) {
  const ShardingRules rules = plan.sharding();
  if (rules.by_host) return rules.by_host(seed, epoch, hosts);
  const int64_t ranks = hosts.ranks;
  const int64_t extra = rules.recut && !by_class ? (ranks - plan.steps() % ranks) % ranks : 0;
  if (extra > 0) return rules.recut(seed, epoch, extra);
  return {plan.schedule(seed, epoch), plan.steps()};
}

// The hosts of a stage of the epoch, which may be the one after all `earlier` ones.
Hosts hosts_in(std::span<const StepsAtWorldSize> earlier, size_t stage, int64_t ranks,
               int64_t hosts) {
  if (stage == earlier.size()) return {hosts, ranks / hosts};
  return {earlier[stage].hosts, earlier[stage].ranks / earlier[stage].hosts};
}

}  // namespace

Epoch::Epoch(std::shared_ptr<const Plan> plan, uint64_t seed, int64_t number, int64_t rank,
             int64_t ranks, std::span<const StepsAtWorldSize> earlier, bool by_class,
             std::vector<ShapeClass> fixed_shapes, int64_t hosts)
    : plan_(std::move(plan)),
      sharder_(list_batches(*plan_, Key(seed), number, hosts_in(earlier, 0, ranks, hosts),
                            by_class && plan_->sharding().many_classes),
               plan_->sharding(), Key(seed).child(kShardingLabel).child(number)),
      seed_(seed),
      number_(number),
      augmentation_key_(augmentation_key(seed, number)),
      fixed_shapes_(std::move(fixed_shapes)),
      lanes_(plan_->sharding().lanes),
      rank_(rank),
      ranks_(ranks),
      hosts_(hosts) {
  const ShardingRules rules = plan_->sharding();
  for (size_t stage = 0; stage <= earlier.size(); ++stage) {
    const Hosts own = hosts_in(earlier, stage, ranks, hosts);
    if (by_class && rules.many_classes) {
      sharder_.arrange_by_class(own, stage ? 0 : steps_for(*plan_, own.count * own.ranks, true));
    } else if (rules.by_host) {
      sharder_.arrange_by_host(own);
    } else if (!lanes_) {
      sharder_.arrange(own.ranks);
    }
    if (stage < earlier.size()) sharder_.advance(earlier[stage].steps);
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
