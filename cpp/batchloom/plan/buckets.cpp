#include "batchloom/plan/buckets.h"

#include <numeric>

#include "batchloom/core/argsort.h"
#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

constexpr int64_t kMostDefaultBuckets = 128;
constexpr int64_t kMostDefaultShapes = 16;
constexpr int64_t kLongestInTable = 1 << 16;

enum Purpose { kBatches, kMembers };

void reorder(std::span<int64_t> values, const Indices& order) {
  const Indices original(values.begin(), values.end());
  for (size_t i = 0; i < values.size(); ++i) values[i] = original[order[i]];
}

}  // namespace

template <class Visit>
void Buckets::for_each_window(const Visit& visit) const {
  const bool others_can_skip = settings_.overlong == Overlong::skip && columns_.size() > 1;
  policy_.for_each_window(key().lengths, [&](int64_t row, Range window) {
    const auto too_long = [=](const BucketColumn& each) { return each.lengths[row] > each.limit; };
    if (!others_can_skip || std::ranges::none_of(columns_, too_long)) visit(row, window);
  });
}

Buckets::Buckets(std::vector<BucketColumn> columns, BucketSettings settings)
    : columns_(std::move(columns)),
      settings_(std::move(settings)),
      policy_{key().limit, settings_.overlong, settings_.overlap} {
  Histogram counter;
  for_each_window([&](int64_t, Range window) { counter.add(window.size()); });
  const std::vector<LengthCount> histogram = counter.counts(key().pad_multiple);

  std::vector<int64_t> boundaries = settings_.boundaries;
  if (boundaries.empty()) {
    const int64_t count = settings_.bucket_count;
    boundaries = fit_boundaries(histogram, count ? count : default_bucket_count(histogram));
  }
  std::vector<int64_t> widths;
  auto entry = histogram.begin();
  for (const int64_t boundary : boundaries) {
    buckets_.push_back({.boundary = boundary});
    widths.push_back(boundary);
    for (; entry != histogram.end() && entry->length <= boundary; ++entry) {
      buckets_.back().rows += entry->count;
      if (!settings_.pad_to_boundary) widths.back() = entry->length;
    }
  }
  sort_into_buckets();
  for (int64_t i = 0, first = 0; i < std::ssize(buckets_); first += buckets_[i++].rows) {
    add_bucket(buckets_[i], {first, first + buckets_[i].rows}, widths[i]);
  }
}

int64_t Buckets::cost(int64_t padded_length) const {
  const int64_t scale = settings_.quadratic_length;
  const int128_t length = std::max<int64_t>(padded_length, 1);
  const int128_t total = length + (scale ? (length * length + scale - 1) / scale : 0);
  return static_cast<int64_t>(std::min<int128_t>(total, INT64_MAX));
}

int64_t Buckets::capacity(int64_t padded_length) const {
  return std::min(settings_.max_rows,
                  key().budget ? key().budget / cost(padded_length) : INT64_MAX);
}

int64_t Buckets::padded_length(const BucketColumn& column, int64_t row) const {
  return round_up(std::clamp<int64_t>(column.lengths[row], 1, column.limit), column.pad_multiple);
}

// Padding falls as 1 / buckets, while each bucket wastes half a batch, so the best count grows as
// the root of the batch count. Small data gets four batches a bucket, to keep membership changing.
int64_t Buckets::default_bucket_count(std::span<const LengthCount> histogram) const {
  double batches = 0;
  for (const auto [length, count] : histogram) {
    batches += static_cast<double>(count) / static_cast<double>(capacity(length));
  }
  const int64_t most = settings_.pad_to_boundary ? kMostDefaultShapes : kMostDefaultBuckets;
  int64_t count = 1;
  for (double next = 2; count < most && next * next <= 5 * batches && 4 * next <= batches; ++next) {
    ++count;
  }
  return count;
}

// A counting sort.
void Buckets::sort_into_buckets() {
  if (buckets_.empty()) return;
  const auto search = [&](int64_t length) {
    return std::ranges::lower_bound(buckets_, length, {}, &Bucket::boundary) - buckets_.begin();
  };
  std::vector<int64_t> table(std::min(buckets_.back().boundary, kLongestInTable) + 1);
  for (int64_t length = 0; length < std::ssize(table); ++length) table[length] = search(length);

  std::vector<int64_t> next{0};
  for (const Bucket& bucket : buckets_) next.push_back(next.back() + bucket.rows);
  rows_.resize(next.back());
  if (settings_.overlong == Overlong::split) starts_.resize(next.back());
  for_each_window([&](int64_t row, Range window) {
    const int64_t length = window.size();
    const int64_t place = next[length < std::ssize(table) ? table[length] : search(length)]++;
    rows_[place] = row;
    if (!starts_.empty()) starts_[place] = window.begin;
  });
}

// One group, unless another column's budget allows some rows fewer companions. Those then get
// groups of their own, so that one long transcript does not shrink every batch of its bucket.
void Buckets::add_bucket(Bucket& bucket, Range members, int64_t width) {
  if (members.size() == 0) return;
  const int64_t most = std::min(capacity(width), members.size());
  const std::vector<int64_t> capacities = sort_by_capacity(members, most, width);
  if (capacities.empty()) return add_group(bucket, members, most, width);

  for (int64_t begin = 0, end = 0; begin < members.size(); begin = end) {
    const int64_t size = capacities[begin];
    const int64_t alike = std::ranges::upper_bound(capacities, size) - capacities.begin() - begin;
    end = begin + round_up(alike, size);
    if (members.size() - end <= size) end = members.size();  // rather than leave a tiny batch
    add_group(bucket, {members.begin + begin, members.begin + end}, size, width);
  }
}

// Returns each member's largest batch, in the new order; nothing if only the key has a budget.
std::vector<int64_t> Buckets::sort_by_capacity(Range members, int64_t most, int64_t width) {
  Indices capacities;
  for (const BucketColumn& column : columns_) {
    if (&column == &key() || column.budget == 0) continue;
    capacities.resize(members.size(), most);
    for (int64_t i = 0; i < members.size(); ++i) {
      const int64_t own = settings_.pad_to_boundary && column.like_key
                              ? round_up(width, column.pad_multiple)
                              : padded_length(column, rows_[members.begin + i]);
      capacities[i] = std::min(capacities[i], column.budget / own);
    }
  }
  if (capacities.empty()) return {};
  const Indices order = argsort(capacities);
  reorder(capacities, order);
  reorder(std::span(rows_).subspan(members.begin, members.size()), order);
  if (!starts_.empty()) reorder(std::span(starts_).subspan(members.begin, members.size()), order);
  return {capacities.begin(), capacities.end()};
}

void Buckets::add_group(Bucket& bucket, Range members, int64_t rows_per_batch, int64_t width) {
  const int64_t batches = divide_up(members.size(), rows_per_batch);
  Group group{members, {steps_, steps_ + batches}, {}};
  for (const BucketColumn& column : columns_) {
    PadSpec pad_spec{.limit = column.limit};
    if (settings_.pad_to_boundary && column.like_key) {
      pad_spec.width = width;
    } else if (settings_.pad_to_boundary) {
      for (int64_t member = members.begin; member < members.end; ++member) {
        pad_spec.width = std::max(pad_spec.width, padded_length(column, rows_[member]));
      }
    }
    group.pad_specs.push_back(pad_spec);
  }
  groups_.push_back(std::move(group));
  bucket.batches += batches;
  steps_ += batches;
}

Schedule Buckets::schedule(Key seed, int64_t epoch) const {
  const Key member_key = seed.child(epoch).child(kMembers);
  const Permutation order(steps_, seed.child(epoch).child(kBatches));
  return [this, member_key, order](int64_t step, Selection& selection) {
    const int64_t batch = settings_.shuffle ? order[step] : step;
    const auto group = std::ranges::partition_point(
        groups_, [=](const Group& each) { return each.batches.end <= batch; });
    const Range share =
        even_share(group->members.size(), group->batches.size(), batch - group->batches.begin);
    selection.rows.resize(share.size());
    if (settings_.shuffle) {
      Permutation(group->members.size(), member_key.child(group - groups_.begin()))
          .read(share.begin, selection.rows);
    } else {
      std::iota(selection.rows.begin(), selection.rows.end(), share.begin);
    }
    for (int64_t& row : selection.rows) {
      const int64_t member = group->members.begin + row;
      row = rows_[member];
      if (starts_.empty()) continue;
      selection.windows.push_back(policy_.window_from(starts_[member], key().lengths[row]));
    }
    selection.pad_specs = group->pad_specs;
  };
}

ShardingRules Buckets::sharding() const {
  const auto batch_cost = [this](const Selection& selection) {
    const auto length_of = [this](int64_t row) { return key().lengths[row]; };
    const int64_t each = cost(selection.width(settings_.key, key().pad_multiple, length_of));
    return std::min(each, INT64_MAX / selection.size()) * selection.size();
  };
  return {.uneven = true, .cost = batch_cost, .shuffle_steps = settings_.shuffle};
}

}  // namespace batchloom
