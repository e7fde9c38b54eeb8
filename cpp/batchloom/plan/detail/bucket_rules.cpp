#include "batchloom/plan/detail/bucket_rules.h"

namespace batchloom {
namespace {

constexpr int64_t kMostDefaultBuckets = 128;
constexpr int64_t kMostDefaultShapes = 16;

int64_t padded_length(const BucketColumn& column, int64_t row) {
  return round_up(std::clamp<int64_t>(column.lengths[row], 1, column.limit), column.pad_multiple);
}

int128_t exact_cost(int64_t padded_length, int64_t scale) {
  const int128_t length = std::max<int64_t>(padded_length, 1);
  return length + (scale ? (length * length + scale - 1) / scale : 0);
}

}  // namespace

int64_t token_cost(int64_t padded_length, int64_t quadratic_length) {
  return static_cast<int64_t>(
      std::min<int128_t>(exact_cost(padded_length, quadratic_length), INT64_MAX));
}

int64_t longest_within(int64_t budget, int64_t most, std::span<const int64_t> multiples,
                       int64_t quadratic_length) {
  const auto fits = [&](int64_t length) {
    for (const int64_t multiple : multiples) length = round_up(length, multiple);
    return exact_cost(length, quadratic_length) <= budget;
  };
  return first_failing({1, most + 1}, fits) - 1;
}

BucketRules::BucketRules(std::vector<BucketColumn> columns, BucketSettings settings)
    : columns_(std::move(columns)),
      settings_(std::move(settings)),
      policy_{key().limit, settings_.overlong, settings_.overlap} {}

std::vector<LengthCount> BucketRules::histogram() const {
  Histogram counter;
  for_each_window([&](int64_t, Range window) { counter.add(window.size()); });
  return counter.counts(key().pad_multiple);
}

std::vector<int64_t> BucketRules::boundaries(std::span<const LengthCount> counts,
                                             std::span<const LengthCount> drawn) const {
  if (!settings_.boundaries.empty()) return settings_.boundaries;
  const int64_t wanted = settings_.bucket_count;
  return fit_boundaries(drawn, wanted ? wanted : default_bucket_count(counts));
}

// Padding falls as 1 / buckets, while each bucket wastes half a batch, so the best count grows as
// the root of the batch count. Small data gets four batches a bucket, to keep membership changing.
int64_t BucketRules::default_bucket_count(std::span<const LengthCount> counts) const {
  double batches = 0;
  for (const auto [length, count] : counts) {
    batches += static_cast<double>(count) / static_cast<double>(capacity(length));
  }
  batches /= static_cast<double>(settings_.shards);
  const int64_t most = settings_.pad_to_boundary ? kMostDefaultShapes : kMostDefaultBuckets;
  const auto enough_for = [batches](double buckets) {
    return buckets * buckets <= 5 * batches && 4 * buckets <= batches;
  };
  int64_t count = 1;
  while (count < most && enough_for(static_cast<double>(count + 1))) ++count;
  return count;
}

// A counting sort.
BucketMembers BucketRules::sort(std::span<const int64_t> boundaries,
                                std::span<const LengthCount> counts) const {
  BucketMembers members;
  if (boundaries.empty()) return members;
  std::vector<int64_t> next;
  int64_t total = 0;
  auto entry = counts.begin();
  for (const int64_t boundary : boundaries) {
    int64_t width = boundary;
    next.push_back(total);
    for (; entry != counts.end() && entry->length <= boundary; ++entry) {
      total += entry->count;
      if (!settings_.pad_to_boundary) width = entry->length;
    }
    members.buckets.push_back({boundary, width, {next.back(), total}});
  }

  const BoundarySearch bucket_of(boundaries);
  members.rows.resize(total);
  if (settings_.overlong == Overlong::split) members.starts.resize(total);
  for_each_window([&](int64_t row, Range window) {
    const int64_t place = next[bucket_of(window.size())]++;
    members.rows[place] = row;
    if (!members.starts.empty()) members.starts[place] = window.begin;
  });
  return members;
}

int64_t BucketRules::batch_cost(int64_t lines, int64_t width) const {
  return std::min(cost(width), INT64_MAX / lines) * lines;
}

int64_t BucketRules::batch_cost(const Selection& selection) const {
  const auto length_of = [this](int64_t row) { return key().lengths[row]; };
  return batch_cost(selection.size(),
                    selection.width(settings_.key, key().pad_multiple, length_of));
}

int64_t BucketRules::capacity(int64_t width) const {
  return std::min(settings_.max_rows, key().budget ? key().budget / cost(width) : INT64_MAX);
}

Indices BucketRules::capacities(std::span<const int64_t> rows, int64_t width, int64_t most) const {
  Indices capacities;
  for (const BucketColumn& column : columns_) {
    if (&column == &key() || column.budget == 0) continue;
    capacities.resize(rows.size(), most);
    for (size_t i = 0; i < rows.size(); ++i) {
      const int64_t own = settings_.pad_to_boundary && column.like_key
                              ? round_up(width, column.pad_multiple)
                              : padded_length(column, rows[i]);
      capacities[i] = std::min(capacities[i], column.budget / own);
    }
  }
  return capacities;
}

std::vector<int64_t> BucketRules::widths(std::span<const int64_t> rows, int64_t width) const {
  std::vector<int64_t> widths;
  for (const BucketColumn& column : columns_) {
    const bool known = &column == &key() || (settings_.pad_to_boundary && column.like_key);
    int64_t most = 0;
    for (size_t i = 0; !known && i < rows.size(); ++i) {
      most = std::max(most, padded_length(column, rows[i]));
    }
    // The row of a short last window is longer than anything that its bucket pads to.
    widths.push_back(known ? width : column.like_key ? std::min(most, width) : most);
  }
  return widths;
}

std::vector<PadSpec> BucketRules::pad_specs(std::span<const int64_t> rows, int64_t width) const {
  const std::vector<int64_t> padded = settings_.pad_to_boundary
                                          ? widths(rows, width)
                                          : std::vector(columns_.size(), PadSpec::kLongest);
  std::vector<PadSpec> specs;
  specs.reserve(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) specs.push_back({padded[i], columns_[i].limit});
  return specs;
}

void BucketRules::resolve(const BucketMembers& members, int64_t first, Key crop_key,
                          Selection& selection) const {
  for (int64_t& row : selection.rows) {
    const int64_t member = first + row;
    row = members.rows[member];
    if (members.starts.empty()) continue;
    selection.windows.push_back(policy_.window_from(members.starts[member], key().lengths[row]));
  }
  policy_.crop(key().lengths, crop_key, selection);
}

}  // namespace batchloom
