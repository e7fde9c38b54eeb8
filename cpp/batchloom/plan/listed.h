// Plans for drop-ins, whose order has been drawn already from the caller's own generator.
#pragma once

#include <algorithm>

#include "batchloom/order/listed_rows.h"
#include "batchloom/plan/fixed_batches.h"
#include "batchloom/plan/lanes.h"

namespace batchloom {

// Batches of `batch_size` from a borrowed list of rows. With `widths`, each batch pads to its own.
class Listed final : public Plan {
 public:
  Listed(std::span<const int64_t> rows, int64_t batch_size, std::span<const int64_t> widths,
         int64_t ragged_columns)
      : batches_(std::make_shared<ListedRows>(rows), batch_size, false),
        ragged_columns_(ragged_columns) {
    for (const int64_t width : widths) pad_specs_.insert(pad_specs_.end(), ragged_columns, {width});
  }

  int64_t steps() const override { return batches_.steps(); }

  Schedule schedule(Key seed, int64_t epoch) const override {
    Schedule select = batches_.schedule(seed, epoch);
    if (pad_specs_.empty()) return select;
    return [this, select](int64_t step, Selection& selection) {
      select(step, selection);
      selection.pad_specs = std::span(pad_specs_).subspan(step * ragged_columns_, ragged_columns_);
    };
  }

  std::vector<ShapeClass> shape_classes() const override {
    std::vector<ShapeClass> classes = batches_.shape_classes();
    if (!pad_specs_.empty()) {
      classes[0].widths = {std::ranges::max(pad_specs_, {}, &PadSpec::width).width};
    }
    return classes;
  }

 private:
  FixedBatches batches_;
  int64_t ragged_columns_;
  std::vector<PadSpec> pad_specs_;
};

// Lanes that take the sequences of a list, none of them empty, as they come.
class ListedLanes final : public Plan {
 public:
  ListedLanes(std::span<const int64_t> rows, std::span<const int64_t> lengths, int64_t lanes,
              int64_t window, int64_t ragged_columns, LaneSchedule::Afterwards afterwards)
      : lane_schedule_(lanes, window, afterwards),
        window_(window),
        pad_specs_(ragged_columns, {window}) {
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

  std::vector<ShapeClass> shape_classes() const override {
    return {{lane_schedule_.lanes(), lane_schedule_.lanes(), steps_, {window_}}};
  }

 private:
  LaneSchedule lane_schedule_;
  int64_t window_;
  std::vector<PadSpec> pad_specs_;
  int64_t steps_ = 0;
};

}  // namespace batchloom
