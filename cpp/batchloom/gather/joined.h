#pragma once

#include "batchloom/gather/copy/rows.h"
#include "batchloom/gather/graph_axis.h"
#include "batchloom/gather/kernel.h"

namespace batchloom {

// One field of a batch of graphs: their values along an axis, laid end to end.
class Joined final : public Kernel {
 public:
  // With `nodes`, the values are int32 or int64 indices of their own graph's nodes. Each is then
  // checked, and moved past the nodes of the graphs before it.
  Joined(std::span<const ArrayView> values, std::string name, GraphAxis axis,
         std::optional<Offsets> nodes);

  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  void read_ahead(Range rows) const override;

 private:
  template <class Index>
  void offset_indices(const Selection& selection, Range entries, std::span<Index> indices) const;
  [[noreturn]] void refuse_index(int64_t row, int64_t index) const;

  std::vector<Rows> parts_;
  std::string name_;
  GraphAxis axis_;
  std::optional<Offsets> nodes_;
  std::vector<int64_t> shape_;
  int64_t item_bytes_;
};

}  // namespace batchloom
