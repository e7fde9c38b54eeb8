#include "batchloom/plan/shards/bucketed.h"

#include "batchloom/core/argsort.h"
#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

enum Purpose { kMembers, kCrops };

}  // namespace

ShardBuckets::ShardBuckets(std::shared_ptr<const Buckets> buckets, std::span<const int64_t> rows)
    : buckets_(std::move(buckets)), batches_(rows.size()) {
  const std::vector<int64_t> firsts = first_rows(rows);
  for (int64_t group = 0; group < buckets_->groups(); ++group) {
    const std::span<const int64_t> own = buckets_->rows_in(group);
    const Indices& members = members_.emplace_back(argsort(Indices(own.begin(), own.end())));
    for (auto next = members.begin(); next != members.end();) {
      const auto shard_end = std::ranges::upper_bound(firsts, own[*next]);
      const auto end = std::partition_point(next, members.end(),
                                            [&](int64_t each) { return own[each] < *shard_end; });
      const int64_t first = next - members.begin();
      const int64_t count = divide_up(end - next, buckets_->capacity_of(group));
      for (int64_t batch = 0; batch < count; ++batch) {
        const Range share = even_share(end - next, count, batch);
        batches_[shard_end - firsts.begin() - 1].push_back(
            {group, {first + share.begin, first + share.end}});
      }
      next = end;
    }
  }
  for (const std::vector<Batch>& own : batches_) counts_.push_back(std::ssize(own));
}

ShardContents::Writer ShardBuckets::open(ShardWindow window) const {
  std::vector<std::vector<int64_t>> pools(members_.size());
  std::vector<Batch> batches;  // whose members are now positions in the pools
  for (const auto& [shard, key, own, at] : window.pieces) {
    const Permutation order(counts_[shard], key.value_or(window.key));
    for (int64_t position = own.begin; position < own.end; ++position) {
      const auto [group, members] = batches_[shard][key ? order[position] : position];
      std::vector<int64_t>& pool = pools[group];
      batches.push_back({group, {std::ssize(pool), std::ssize(pool) + members.size()}});
      const auto first = members_[group].begin();
      pool.insert(pool.end(), first + members.begin, first + members.end);
    }
  }
  for (size_t group = 0; group < pools.size() && window.pieces[0].key; ++group) {
    shuffle(std::span(pools[group]), window.key.child(kMembers).child(group));
  }
  return [this, key = window.key.child(kCrops), pools = std::move(pools),
          batches = std::move(batches)](std::span<const int64_t> units, Selection& selection) {
    const auto [group, members] = batches[units[0]];
    const auto first = pools[group].begin();
    selection.rows.assign(first + members.begin, first + members.end);
    buckets_->resolve(group, key, selection);
  };
}

std::vector<ShapeClass> ShardBuckets::shape_classes(int64_t /*units*/, int64_t steps,
                                                    bool repeats) const {
  std::vector<ShapeClass> classes = buckets_->shape_classes();
  for (ShapeClass& each : classes) each.lines = each.batches = 0;
  for (const std::vector<Batch>& own : batches_) {
    for (const auto& [group, members] : own) {
      ShapeClass& each = classes[group];
      each.lines = each.entries = std::max(each.lines, members.size());
      each.batches = repeats ? steps : each.batches + 1;
    }
  }
  return classes;
}

std::vector<int64_t> ShardBuckets::entries() const {
  std::vector<int64_t> entries(batches_.size());
  for (size_t shard = 0; shard < entries.size(); ++shard) {
    for (const Batch& batch : batches_[shard]) entries[shard] += batch.members.size();
  }
  return entries;
}

}  // namespace batchloom
