#include "batchloom/plan/detail/draw_chances.h"

namespace batchloom {

DrawChances::DrawChances(const BucketRules& rules, const MixSettings& mix)
    : rules_(rules),
      mix_(mix),
      part_ends_(mix.part_sizes.size()),
      part_entries_(part_ends_.size()),
      heaviest_(part_ends_.size()),
      rates_(part_ends_.size()) {
  std::inclusive_scan(mix.part_sizes.begin(), mix.part_sizes.end(), part_ends_.begin());
  if (by_row()) {
    for_each([&](int64_t part, int64_t row, int64_t) {
      heaviest_[part] = std::max(heaviest_[part], mix.row_weights[row]);
    });
  }
  std::vector<double> totals(rates_.size());
  for_each([&](int64_t part, int64_t row, int64_t frames) {
    const int64_t size = mix.by_frames ? std::max<int64_t>(frames, 1) : 1;
    totals[part] += weight(part, row) * static_cast<double>(size);
    part_entries_[part] += weight(part, row) > 0;
  });
  const double heaviest_part = std::ranges::max(mix.part_weights);
  for (size_t part = 0; part < rates_.size(); ++part) {
    if (totals[part] > 0) rates_[part] = mix.part_weights[part] / heaviest_part / totals[part];
  }
}

std::vector<LengthCount> DrawChances::weigh(std::vector<LengthCount> counts) const {
  constexpr double kTotalCount = 0x1p32;  // fine enough, and far from overflowing the fit
  std::vector<double> chances(counts.size());
  double total = 0;
  std::vector<int64_t> lengths;
  lengths.reserve(counts.size());
  for (const LengthCount& each : counts) lengths.push_back(each.length);
  const BoundarySearch position_of(lengths);
  for_each([&](int64_t part, int64_t row, int64_t frames) {
    chances[position_of(frames)] += of(part, row);
    total += of(part, row);
  });
  for (size_t i = 0; i < counts.size() && total > 0; ++i) {
    counts[i].count = 1 + static_cast<int64_t>(chances[i] / total * kTotalCount);
  }
  return counts;
}

}  // namespace batchloom
