#include "batchloom/plan/mixed_buckets.h"

#include <stdexcept>

namespace batchloom {
namespace {

// Labels of the children of `MixKeys::turns`; each bucket's mixer has one from kCells on.
enum Purpose { kBuckets, kCells };

}  // namespace

MixedBuckets::MixedBuckets(BucketRules rules, const MixSettings& mix, int64_t batches,
                           Mixer::Spread spread, bool recuts)
    : rules_(std::move(rules)), batches_(batches), recuts_(recuts), spread_(spread) {
  const DrawChances chances(rules_, mix);
  part_entries_ = chances.part_entries();
  const std::vector<LengthCount> counts = rules_.histogram();
  members_ = rules_.sort(rules_.boundaries(counts, chances.weigh(counts)), counts);

  Indices cell_sizes;
  std::vector<double> batch_chances;
  for (const Bucket& bucket : members_.buckets) {
    const double chance = add_bucket(bucket, chances, cell_sizes);
    if (chance == 0) continue;
    const int64_t rows = buckets_.back().rows_per_batch;
    if (batches > INT64_MAX / rows) {
      throw std::invalid_argument("num_batches is so large that an epoch has over 2^63 rows");
    }
    most_draws_ = std::max(most_draws_, batches * rows);
    batch_chances.push_back(chance / static_cast<double>(rows));
  }
  queues_.emplace(cell_sizes, rules_.settings().shuffle);
  bucket_mixer_.emplace(batch_chances, batches, Mixer::Spread::spaced, 1);
}

// Returns the chance of all its rows together. A bucket that has none gets only its cells.
double MixedBuckets::add_bucket(const Bucket& bucket, const DrawChances& chances,
                                Indices& cell_sizes) {
  const std::span rows = members_.rows_of(bucket.members);  // in source order, so part by part
  const int64_t first_cell = std::ssize(cell_sizes);
  std::vector<double> cell_chances;
  Indices drawable;
  for (auto row = rows.begin(); row != rows.end();) {
    const int64_t part = chances.part_of(*row);
    const auto end = std::partition_point(
        row, rows.end(), [&](int64_t each) { return chances.part_of(each) == part; });
    std::vector<double> own;
    for (; row != end; ++row) {
      allow_interrupt(bucket.members.begin + (row - rows.begin()));
      own.push_back(chances.of(part, *row));
      if (own.back() > 0) drawable.push_back(*row);
    }
    cell_sizes.push_back(std::ssize(own));
    cell_chances.push_back(std::accumulate(own.begin(), own.end(), 0.0));
    if (chances.by_row()) weighted_.emplace_back(own, cell_chances.back() > 0 ? INT64_MAX : 0);
  }
  if (drawable.empty()) return 0;

  // Any of the rows may meet, so the one with the least room decides the size of the batches.
  int64_t size = std::min<int64_t>(rules_.capacity(bucket.width), std::ssize(drawable));
  for (const int64_t most : rules_.capacities(drawable, bucket.width, size)) {
    size = std::min(size, most);
  }
  buckets_.push_back({bucket, size, first_cell, Mixer(cell_chances, INT64_MAX, spread_, size),
                      rules_.widths(drawable, bucket.width),
                      rules_.pad_specs(drawable, bucket.width)});
  return std::accumulate(cell_chances.begin(), cell_chances.end(), 0.0);
}

MixedBuckets::BatchReader MixedBuckets::reader(Key seed, int64_t epoch) const {
  require_countable(epoch, most_draws_);
  const MixKeys keys(seed, rules_.settings().shuffle);
  std::vector<RowReader> weighted;
  weighted.reserve(weighted_.size());
  for (const WeightedDraws& cell : weighted_) {
    weighted.push_back(cell.reader(keys.queues, std::ssize(weighted)));
  }
  return [this, keys, crop_key = keys.other.child(epoch), weighted = std::move(weighted)](
             BatchRuns::Batch batch, int64_t step, Selection& selection) {
    const DrawnBucket& bucket = buckets_[batch.run];
    const auto read = [&](int64_t own_cell, int64_t turn, std::span<int64_t> members) {
      const int64_t cell = bucket.first_cell + own_cell;
      if (weighted.empty()) return queues_->read(keys.queues, cell, turn, members);
      weighted[cell](turn, members);
      for (int64_t& member : members) member += queues_->rows(cell).begin;
    };
    selection.rows.resize(batch.positions.size());
    bucket.cells.draw(keys.turns.child(kCells + batch.run), 0, batch.positions.begin,
                      selection.rows, read);
    rules_.resolve(members_, 0, crop_key.child(step), selection);
    selection.pad_specs = bucket.pad_specs;
    selection.shape_class = batch.run;
  };
}

Schedule MixedBuckets::schedule(Key seed, int64_t epoch) const {
  const Key key = MixKeys(seed, rules_.settings().shuffle).turns.child(kBuckets);
  return [this, key, epoch, read = reader(seed, epoch)](int64_t step, Selection& selection) {
    const auto [bucket, turn] = bucket_mixer_->turn_at(key, epoch, step);
    const int64_t size = buckets_[bucket].rows_per_batch;
    read({bucket, {turn * size, (turn + 1) * size}}, step, selection);
  };
}

// The epoch's draws, bucket after bucket: the sharder arranges the steps anyway.
BatchList MixedBuckets::recut(Key seed, int64_t epoch, int64_t extra) const {
  const Key key = MixKeys(seed, rules_.settings().shuffle).turns.child(kBuckets);
  BatchRuns runs;
  for (int64_t i = 0; i < std::ssize(buckets_); ++i) {
    const Range turns{bucket_mixer_->turns_before(key, epoch, 0, i),
                      bucket_mixer_->turns_before(key, epoch, batches_, i)};
    const int64_t size = buckets_[i].rows_per_batch;
    runs.add({turns.begin * size, turns.end * size}, turns.size(), rules_.cost(buckets_[i].width));
  }
  runs = runs.recut(extra);
  return {[runs, read = reader(seed, epoch)](int64_t step, Selection& selection) {
            read(runs[step], step, selection);
          },
          runs.size()};
}

ShardingRules MixedBuckets::sharding() const {
  // By bucket, since a bucket's batches will trade places to stay in order.
  const auto cost = [this](const Selection& selection) {
    return rules_.batch_cost(selection.size(), buckets_[selection.shape_class].width);
  };
  ShardingRules sharding{.uneven = true,
                         .many_classes = true,
                         .cost = cost,
                         .shuffle_steps = rules_.settings().shuffle,
                         .keep_order = true};
  if (recuts_ && rules_.settings().pad_to_boundary) {
    sharding.recut = std::bind_front(&MixedBuckets::recut, this);
  }
  return sharding;
}

std::vector<ShapeClass> MixedBuckets::shape_classes() const {
  std::vector<ShapeClass> classes;
  classes.reserve(buckets_.size());
  for (const DrawnBucket& bucket : buckets_) {
    classes.push_back({bucket.rows_per_batch, bucket.rows_per_batch,
                       bucket_mixer_->most_turns(std::ssize(classes)), bucket.widths});
  }
  return classes;
}

std::vector<int64_t> MixedBuckets::boundaries() const {
  std::vector<int64_t> boundaries;
  boundaries.reserve(buckets_.size());
  for (const DrawnBucket& bucket : buckets_) boundaries.push_back(bucket.boundary);
  return boundaries;
}

}  // namespace batchloom
