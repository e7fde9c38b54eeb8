// Arrays that say which graph each node or edge of a batch belongs to.
#pragma once

#include <algorithm>

#include "batchloom/gather/graph_axis.h"
#include "batchloom/gather/kernel.h"

namespace batchloom {

// These are small, so the task of a batch that has its first entry writes them whole.
class GraphLayout : public Kernel {
 public:
  explicit GraphLayout(GraphAxis axis) : axis_(std::move(axis)) {}

  void measure(const Selection& selection, std::span<Array> arrays) const override {
    arrays[0].shape = {axis_.size(selection)};
  }

  void fill(const Selection& selection, Range entries, std::span<const Array> arrays) const final {
    if (entries.begin == 0) write(selection, arrays[0]);
  }

  bool pads_itself() const final { return true; }

 protected:
  virtual void write(const Selection& selection, const Array& array) const = 0;

  GraphAxis axis_;
};

// How many each graph has, as int64.
class GraphCounts final : public GraphLayout {
 public:
  GraphCounts(GraphAxis axis, GraphAxis graphs)
      : GraphLayout(std::move(axis)), graphs_(std::move(graphs)) {}

  void measure(const Selection& selection, std::span<Array> arrays) const override {
    arrays[0].shape = {graphs_.size(selection)};
  }

 private:
  void write(const Selection& selection, const Array& array) const override {
    int64_t* counts = array.data<int64_t>();
    std::fill_n(counts, array.shape[0], 0);
    int64_t* out = counts;
    axis_.offsets->for_each_row(selection.rows,
                                [&](const Offsets::Found& row) { *out++ = row.values.size(); });
    if (axis_.padded) {
      counts[selection.size()] =
          axis_.size(selection) - axis_.offsets->total(selection, selection.size());
    }
  }

  GraphAxis graphs_;
};

// The number, within the batch, of the graph that each belongs to, as int64.
class GraphNumbers final : public GraphLayout {
 public:
  using GraphLayout::GraphLayout;

 private:
  void write(const Selection& selection, const Array& array) const override {
    int64_t* out = array.data<int64_t>();
    int64_t entry = 0;
    axis_.offsets->for_each_row(selection.rows, [&](const Offsets::Found& row) {
      out = std::fill_n(out, row.values.size(), entry++);
    });
    std::fill(out, array.data<int64_t>() + array.shape[0], selection.size());
  }
};

// Whether each is real rather than padding.
class GraphMask final : public GraphLayout {
 public:
  using GraphLayout::GraphLayout;

 private:
  void write(const Selection& selection, const Array& array) const override {
    bool* mask = array.data<bool>();
    bool* padding = std::fill_n(mask, axis_.offsets->total(selection, selection.size()), true);
    std::fill(padding, mask + array.shape[0], false);
  }
};

}  // namespace batchloom
