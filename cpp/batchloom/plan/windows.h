#pragma once

#include <numeric>

#include "batchloom/core/memory.h"
#include "batchloom/plan/fixed_batches.h"

namespace batchloom {

// Sliding windows over sequences. The windows are numbered, sequence after sequence, and any order
// of those numbers will do, so none is ever listed.
class Windows final : public Plan {
 public:
  struct Settings {
    int64_t first_start;
    int64_t stride;
    std::vector<int64_t> lengths;  // of the windows of each ragged column
    bool pads;                     // whether a sequence may be shorter than its window
    // For each sequence, by how many frames its windows begin early. Empty if none do.
    std::vector<int64_t> leads;
  };

  // `batches` are of window numbers, and `counts` are the windows in each sequence.
  Windows(std::shared_ptr<const Plan> batches, std::span<const int64_t> counts, Settings settings)
      : batches_(std::move(batches)), firsts_(counts.size()), settings_(std::move(settings)) {
    std::exclusive_scan(counts.begin(), counts.end(), firsts_.begin(), int64_t{0});
    for (const int64_t length : settings_.lengths) pad_specs_.push_back({length, length});
  }

  int64_t steps() const override { return batches_->steps(); }
  ShardingRules sharding() const override { return batches_->sharding(); }

  Schedule schedule(Key seed, int64_t epoch) const override {
    return [this, select = batches_->schedule(seed, epoch),
            longest = std::ranges::max(settings_.lengths)](int64_t step, Selection& selection) {
      select(step, selection);
      for (int64_t& row : selection.rows) {
        const auto first = std::ranges::upper_bound(firsts_, row) - 1;
        int64_t start = settings_.first_start + (row - *first) * settings_.stride;
        row = first - firsts_.begin();
        if (!settings_.leads.empty()) start -= settings_.leads[row];
        selection.windows.push_back({start, start + longest});
      }
      selection.overhangs = settings_.pads;
      selection.pad_specs = pad_specs_;
    };
  }

  std::vector<ShapeClass> shape_classes() const override {
    std::vector<ShapeClass> classes = batches_->shape_classes();
    classes[0].widths = settings_.lengths;
    return classes;
  }

 private:
  std::shared_ptr<const Plan> batches_;
  Indices firsts_;  // the number of each sequence's first window
  Settings settings_;
  std::vector<PadSpec> pad_specs_;
};

}  // namespace batchloom
