// Plans for drop-ins, whose order has been drawn already from the caller's own generator.
#pragma once

#include <algorithm>
#include <optional>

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
      : lengths_(lengths.begin(), lengths.end()),
        window_(window),
        pad_specs_(ragged_columns, {window}) {
    listable(std::ssize(lengths));
    Positions order(rows.size());
    std::ranges::transform(rows, order.begin(), position);
    const Positions lane_of = first_free_lanes(order, lengths, lanes, window, steps_);
    lane_schedule_.emplace(lengths_, window, LaneSchedule::Bounds{lanes, steps_, std::ssize(rows)},
                           afterwards);
    for (int64_t lane = 0; const int64_t place : first_places(lane_of, lanes)) {
      lane_schedule_->open(lane++, place);
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      lane_schedule_->append(lane_of[i], rows[i], divide_up(lengths[rows[i]], window));
    }
  }
  ListedLanes(const ListedLanes&) = delete;
  ListedLanes& operator=(const ListedLanes&) = delete;

  int64_t steps() const override { return steps_; }

  Schedule schedule(Key, int64_t) const override {
    return [this](int64_t step, Selection& selection) {
      lane_schedule_->select(step, selection);
      selection.pad_specs = pad_specs_;
    };
  }

  std::vector<ShapeClass> shape_classes() const override {
    return {{lane_schedule_->lanes(), lane_schedule_->lanes(), steps_, {window_}}};
  }

 private:
  Indices lengths_;  // which the schedule borrows
  std::optional<LaneSchedule> lane_schedule_;
  int64_t window_;
  std::vector<PadSpec> pad_specs_;
  int64_t steps_ = 0;
};

}  // namespace batchloom
