#pragma once

#include "batchloom/gather/kernel.h"

namespace batchloom {

// The layout of a packed batch as attention kernels take it: segment_ids (int32), position_ids
// (int64), cu_seqlens (int32) and max_seqlen (an int64 of rank 0).
class Segments final : public Kernel {
 public:
  int64_t array_count() const override { return 4; }
  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  void add_sources(const Selection&, Sources&) const override {}
};

}  // namespace batchloom
