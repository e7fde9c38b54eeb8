#pragma once

#include "batchloom/plan/detail/bin_packing.h"
#include "batchloom/plan/detail/overlong.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Several sequences to a line of `policy.limit` frames, by best fit, longest first.
class Packed final : public Plan {
 public:
  Packed(std::span<const int64_t> lengths, OverlongPolicy policy, int64_t batch_size, bool shuffle);

  int64_t steps() const override { return divide_up(lines_.count(), batch_size_); }
  Schedule schedule(Key seed, int64_t epoch) const override;
  std::vector<ShapeClass> shape_classes() const override;

 private:
  struct Window {
    int64_t row;
    Range frames;
  };

  static std::vector<Window> cut(std::span<const int64_t> lengths, OverlongPolicy policy);
  static Bins pack(std::span<const Window> windows, int64_t line_length);

  std::vector<Window> windows_;
  Bins lines_;
  int64_t line_length_;
  int64_t batch_size_;
  bool shuffle_;
};

}  // namespace batchloom
