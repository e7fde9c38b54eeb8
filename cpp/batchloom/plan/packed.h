#pragma once

#include "batchloom/plan/detail/packed_lines.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Several sequences to a line of `policy.limit` frames.
class Packed final : public Plan {
 public:
  // The lengths are borrowed for the life of the plan.
  Packed(std::span<const int64_t> lengths, OverlongPolicy policy, int64_t batch_size, bool shuffle);

  int64_t steps() const override { return divide_up(lines_.count(), batch_size_); }
  Schedule schedule(Key seed, int64_t epoch) const override;
  std::vector<ShapeClass> shape_classes() const override;

 private:
  std::span<const int64_t> lengths_;
  OverlongPolicy policy_;
  PackedEntries entries_;
  LineBins lines_;
  int64_t batch_size_;
  bool shuffle_;
};

}  // namespace batchloom
