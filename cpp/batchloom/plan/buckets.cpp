#include "batchloom/plan/buckets.h"

#include <numeric>

#include "batchloom/core/argsort.h"
#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

enum Purpose { kBatches, kMembers, kCrops };

void reorder(std::span<int64_t> values, const Indices& order) {
  const Indices original(values.begin(), values.end());
  for (size_t i = 0; i < values.size(); ++i) values[i] = original[order[i]];
}

// Wide groups cost steps. They are worth it if tight ones would leave one batch in twenty the same
// in every epoch, and they leave fewer.
template <class Group>
bool worth_widening(const std::vector<Group>& tight, const std::vector<Group>& wide) {
  const auto is_fixed = [](const Group& each) {
    return each.batches() == 1 && each.members.size() > 1;
  };
  int64_t batches = 0;
  for (const Group& group : tight) batches += group.batches();
  const int64_t fixed = std::ranges::count_if(tight, is_fixed);
  return 20 * fixed >= batches && std::ranges::count_if(wide, is_fixed) < fixed;
}

}  // namespace

Buckets::Buckets(BucketRules rules, bool widens, bool recuts) : rules_(std::move(rules)) {
  const std::vector<LengthCount> counts = rules_.histogram();
  members_ = rules_.sort(rules_.boundaries(counts, counts), counts);

  std::vector<Group> tight;
  std::vector<Group> wide;
  for (const Bucket& bucket : members_.buckets) {
    const int64_t number = std::ssize(summaries_);
    summaries_.push_back({bucket.boundary, bucket.members.size()});
    if (bucket.members.size() == 0) continue;
    const int64_t most = std::min(rules_.capacity(bucket.width), bucket.members.size());
    const Indices capacities = sort_by_capacity(bucket, most);
    const auto add = [&](std::vector<Group>& groups, Grouping grouping) {
      if (capacities.empty()) return groups.push_back({{bucket.members, most}, number, {}});
      for (const CapacityGroup& each : group_by_capacity(capacities, bucket.members, grouping)) {
        groups.push_back({each, number, {}});
      }
    };
    add(tight, Grouping::tight);
    add(wide, Grouping::wide);
  }
  groups_ = std::move(widens && worth_widening(tight, wide) ? wide : tight);

  for (Group& group : groups_) {
    const int64_t width = members_.buckets[group.bucket].width;
    group.pad_specs = rules_.pad_specs(members_.rows_of(group.members), width);
    runs_.add({0, group.members.size()}, group.batches(), rules_.cost(width));
    summaries_[group.bucket].batches += group.batches();
  }
  const bool divided = std::ranges::adjacent_find(groups_, {}, &Group::bucket) != groups_.end();
  recuts_ = recuts && rules_.settings().pad_to_boundary && !divided;
}

// Returns each member's largest batch, in the new order; nothing if only the key has a budget.
Indices Buckets::sort_by_capacity(const Bucket& bucket, int64_t most) {
  Indices capacities = rules_.capacities(members_.rows_of(bucket.members), bucket.width, most);
  if (capacities.empty()) return capacities;
  const Indices order = argsort(capacities);
  reorder(capacities, order);
  for (Indices* values : {&members_.rows, &members_.starts}) {
    if (values->empty()) continue;
    reorder(std::span(*values).subspan(bucket.members.begin, order.size()), order);
  }
  return capacities;
}

Schedule Buckets::schedule(Key seed, int64_t epoch) const {
  return schedule(seed.child(epoch), runs_);
}

Schedule Buckets::schedule(Key key, BatchRuns runs) const {
  const Permutation order(runs.size(), key.child(kBatches));
  return [this, order, member_key = key.child(kMembers), crop_key = key.child(kCrops),
          runs = std::move(runs)](int64_t step, Selection& selection) {
    const bool shuffle = rules_.settings().shuffle;
    const auto [number, positions] = runs[shuffle ? order[step] : step];
    const Group& group = groups_[number];
    selection.rows.resize(positions.size());
    if (shuffle) {
      Permutation(group.members.size(), member_key.child(number))
          .read(positions.begin, selection.rows);
    } else {
      std::iota(selection.rows.begin(), selection.rows.end(), positions.begin);
    }
    resolve(number, crop_key, selection);
  };
}

std::vector<int64_t> Buckets::group_boundaries() const {
  std::vector<int64_t> boundaries;
  boundaries.reserve(groups_.size());
  for (const Group& group : groups_) boundaries.push_back(summaries_[group.bucket].boundary);
  return boundaries;
}

void Buckets::resolve(int64_t group, Key crop_key, Selection& selection) const {
  rules_.resolve(members_, groups_[group].members.begin, crop_key, selection);
  selection.pad_specs = groups_[group].pad_specs;
  selection.shape_class = group;
}

ShardingRules Buckets::sharding() const {
  ShardingRules sharding{
      .uneven = true,
      .many_classes = true,
      .cost = [this](const Selection& selection) { return rules_.batch_cost(selection); },
      .shuffle_steps = rules_.settings().shuffle};
  if (recuts_) {
    sharding.recut = [this](Key seed, int64_t epoch, int64_t extra) {
      const BatchRuns runs = runs_.recut(extra);
      return BatchList{schedule(seed.child(epoch), runs), runs.size()};
    };
  }
  return sharding;
}

std::vector<ShapeClass> Buckets::shape_classes() const {
  std::vector<ShapeClass> classes;
  for (const Group& group : groups_) {
    const int64_t lines = divide_up(group.members.size(), group.batches());
    classes.push_back(
        {lines, lines, group.batches(),
         rules_.widths(members_.rows_of(group.members), members_.buckets[group.bucket].width)});
  }
  return classes;
}

}  // namespace batchloom
