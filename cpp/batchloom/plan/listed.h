// Plans for drop-ins, whose order has been drawn already from the caller's own generator.
#pragma once

#include <algorithm>

#include "batchloom/plan/lanes.h"

namespace batchloom {

// Batches of `batch_size` from a list of rows. With `widths`, each batch pads to its own.
class Listed final : public Plan {
 public:
  Listed(std::span<const int64_t> rows, int64_t batch_size, std::span<const int64_t> widths,
         int64_t ragged_columns)
      : rows_(rows), batch_size_(batch_size), ragged_columns_(ragged_columns) {
    for (const int64_t width : widths) pad_specs_.insert(pad_specs_.end(), ragged_columns, {width});
  }

  int64_t steps() const override { return divide_up(std::ssize(rows_), batch_size_); }

  Schedule schedule(Key, int64_t) const override {
    return [this](int64_t step, Selection& selection) {
      const auto rest = rows_.subspan(step * batch_size_);
      selection.rows.assign(rest.begin(),
                            rest.begin() + std::min<int64_t>(batch_size_, std::ssize(rest)));
      if (pad_specs_.empty()) return;
      selection.pad_specs = std::span(pad_specs_).subspan(step * ragged_columns_, ragged_columns_);
    };
  }

 private:
  std::span<const int64_t> rows_;  // borrowed for the life of the plan
  int64_t batch_size_;
  int64_t ragged_columns_;
  std::vector<PadSpec> pad_specs_;
};

// Lanes that take the sequences of a list, none of them empty, as they come.
class ListedLanes final : public Plan {
 public:
  ListedLanes(std::span<const int64_t> rows, std::span<const int64_t> lengths, int64_t lanes,
              int64_t window, int64_t ragged_columns, LaneSchedule::Afterwards afterwards)
      : lane_schedule_(lanes, window, afterwards), pad_specs_(ragged_columns, {window}) {
    const Indices lane_of = first_free_lanes(rows, lengths, lanes, window, steps_);
    for (size_t i = 0; i < rows.size(); ++i) {
      lane_schedule_.append(lane_of[i], rows[i], {0, lengths[rows[i]]});
    }
  }

  int64_t steps() const override { return steps_; }

  Schedule schedule(Key, int64_t) const override {
    return [this](int64_t step, Selection& selection) {
      lane_schedule_.select(step, selection);
      selection.pad_specs = pad_specs_;
    };
  }

 private:
  LaneSchedule lane_schedule_;
  std::vector<PadSpec> pad_specs_;
  int64_t steps_ = 0;
};

}  // namespace batchloom
