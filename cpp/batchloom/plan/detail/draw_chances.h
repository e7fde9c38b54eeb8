#pragma once

#include <numeric>

#include "batchloom/plan/detail/bucket_rules.h"

namespace batchloom {

// Weights are finite and not negative.
struct MixSettings {
  std::span<const int64_t> part_sizes;
  std::span<const double> part_weights;
  std::span<const double> row_weights;  // within their parts; empty if all are alike
  bool by_frames = false;               // whether a part's weight is its share of frames, not rows
};

// How often each sequence or window must be drawn, against the others, for each part to get its
// share. It borrows the settings' arrays.
class DrawChances {
 public:
  DrawChances(const BucketRules& rules, const MixSettings& mix);

  int64_t part_of(int64_t row) const {
    return std::ranges::upper_bound(part_ends_, row) - part_ends_.begin();
  }
  bool by_row() const { return !mix_.row_weights.empty(); }
  double of(int64_t part, int64_t row) const { return rates_[part] * weight(part, row); }

  // The sequences or windows of each part whose own weight is positive.
  const std::vector<int64_t>& part_entries() const { return part_entries_; }

  // The rules' `histogram()`, with counts in proportion to how often each length is drawn.
  std::vector<LengthCount> weigh(std::vector<LengthCount> counts) const;

 private:
  // A row's weight in units of the part's heaviest, so that sums cannot overflow.
  double weight(int64_t part, int64_t row) const {
    if (!by_row()) return 1;
    return mix_.row_weights[row] > 0 ? mix_.row_weights[row] / heaviest_[part] : 0;
  }

  // Calls visit(part, row, frames) for each sequence or window.
  template <class Visit>
  void for_each(const Visit& visit) const {
    int64_t part = 0;
    rules_.for_each_window([&](int64_t row, Range window) {
      while (row >= part_ends_[part]) ++part;
      visit(part, row, window.size());
    });
  }

  const BucketRules& rules_;
  MixSettings mix_;
  std::vector<int64_t> part_ends_;
  std::vector<int64_t> part_entries_;
  std::vector<double> heaviest_;
  std::vector<double> rates_;
};

}  // namespace batchloom
