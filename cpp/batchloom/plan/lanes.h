#pragma once

#include "batchloom/plan/detail/lane_schedule.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Truncated BPTT: each lane walks one sequence after another. Empty sequences are left out.
class Lanes final : public Plan {
 public:
  struct Settings {
    int64_t lanes;
    int64_t window;
    int64_t ragged_columns;
    bool stream;  // whether a sequence may be cut across lanes
    bool shuffle;
  };

  // The lengths are borrowed for the life of the plan.
  Lanes(std::span<const int64_t> lengths, Settings settings);

  int64_t steps() const override { return steps_; }
  Schedule schedule(Key seed, int64_t epoch) const override;
  ShardingRules sharding() const override { return {.lanes = settings_.lanes}; }
  std::vector<ShapeClass> shape_classes() const override {
    return {{settings_.lanes, settings_.lanes, steps_, {settings_.window}}};
  }

 private:
  int64_t windows_in(int64_t row) const { return divide_up(lengths_[row], settings_.window); }
  Positions rows_with_frames() const;
  Positions longest_first() const;
  LaneSchedule whole_sequences(Key key) const;
  LaneSchedule one_stream(Key key) const;

  std::span<const int64_t> lengths_;
  Settings settings_;
  std::vector<PadSpec> pad_specs_;
  Positions lanes_;  // of the rows with frames, longest first, unless they form a stream
  int64_t most_windows_ = 0;
  int64_t total_windows_ = 0;
  int64_t steps_ = 0;
};

// Gives each sequence of `order` to the lane that is free first, the lowest among equals. Returns
// the lane of each.
Positions first_free_lanes(const Positions& order, std::span<const int64_t> lengths, int64_t lanes,
                           int64_t window, int64_t& steps);

}  // namespace batchloom
