#pragma once

#include "batchloom/plan/detail/packed_lines.h"
#include "batchloom/plan/shards/contents.h"

namespace batchloom {

// A unit is a line of `Packed`. Each shard is packed by itself, so that the count of lines does not
// depend on which shards meet.
class ShardPacking final : public ShardContents {
 public:
  // The lengths are borrowed.
  ShardPacking(std::span<const int64_t> lengths, OverlongPolicy policy,
               std::span<const int64_t> rows);

  std::span<const int64_t> sizes() const override { return counts_; }
  Writer open(ShardWindow window) const override;
  std::vector<ShapeClass> shape_classes(int64_t units, int64_t steps, bool repeats) const override;

  // The sequences or windows of each shard.
  const std::vector<int64_t>& entries() const { return entry_counts_; }

 private:
  std::span<const int64_t> lengths_;
  OverlongPolicy policy_;
  PackedEntries entries_;
  // Of each shard.
  std::vector<LineBins> lines_;
  std::vector<int64_t> counts_;
  std::vector<int64_t> first_entries_;
  std::vector<int64_t> entry_counts_;
};

}  // namespace batchloom
