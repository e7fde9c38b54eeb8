#pragma once

#include "batchloom/gather/copy/rows.h"
#include "batchloom/gather/graph_axis.h"
#include "batchloom/gather/kernel.h"

namespace batchloom {

// One field of a batch of graphs: their values along an axis, laid end to end.
class Joined final : public Kernel {
 public:
  // With `nodes`, the values are int32 or int64 indices of their own graph's nodes. Each is then
  // checked, and moved past the nodes of the graphs before it. `name` is for errors.
  Joined(std::span<const ArrayView> values, std::string name, GraphAxis axis,
         std::shared_ptr<const Offsets> nodes);

  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  bool pads_itself() const override { return true; }
  bool mapped() const override;
  void read_ahead(Range rows) const override;

  // Checks the indices of the first so many graphs now, as `fill` would in their batches.
  void check_indices(int64_t graphs) const;

 private:
  template <class Index>
  void offset_indices(const Selection& selection, Range entries, std::span<Index> indices) const;

  std::vector<Rows> chunks_;
  std::string name_;
  GraphAxis axis_;
  std::shared_ptr<const Offsets> nodes_;
  std::vector<int64_t> shape_;
  int64_t item_bytes_;
};

}  // namespace batchloom
