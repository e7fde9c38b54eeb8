#pragma once

#include <string>

#include "batchloom/core/memory.h"
#include "batchloom/plan/shards/contents.h"

namespace batchloom {

// A unit is a line of `Chunks`, and may run on into the next shard. A shard's lengths are read only
// when a window has it, so its count of frames is all that planning needs.
class ShardChunks final : public ShardContents {
 public:
  // Gives a shard's offsets, from 0 to its count of frames. It is called from any thread.
  using OffsetReader = std::function<Indices(int64_t shard)>;

  ShardChunks(std::string column, std::span<const int64_t> rows, std::span<const int64_t> frames,
              Unit line, int64_t block, OffsetReader read_offsets);

  std::span<const int64_t> sizes() const override { return frames_; }
  Unit unit() const override { return line_; }
  Writer open(ShardWindow window) const override;
  std::vector<ShapeClass> shape_classes(int64_t units, int64_t steps, bool repeats) const override;

 private:
  std::string column_;
  std::vector<int64_t> first_rows_;
  std::vector<int64_t> frames_;
  Unit line_;
  int64_t block_;
  OffsetReader read_offsets_;
};

}  // namespace batchloom
