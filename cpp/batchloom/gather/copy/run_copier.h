#pragma once

#include "batchloom/gather/copy/rows.h"

namespace batchloom {

// Copies runs of rows that vary in length. It collects some first, so that it can ask for a later
// run while it copies this one.
class RunCopier {
 public:
  struct Run {
    const std::byte* from;
    std::byte* to;
    size_t bytes;
  };

  // The size of the whole array being written, which decides whether it is worth caching.
  explicit RunCopier(int64_t array_bytes) : array_bytes_(array_bytes) {}

  // Whether such a run goes past the cache: a few arrays of this size would fill it anyway.
  static bool streams(int64_t array_bytes, size_t run_bytes) {
    return array_bytes >= (2 << 20) && run_bytes >= 2048;
  }

  // Copies consecutive rows to places `out_stride` bytes apart, now or by the next `flush`.
  void add(const Rows& source, Range rows, std::byte* out, int64_t out_stride) {
    if (!source.contiguous() || out_stride != source.row_bytes()) {
      return source.copy(rows, out, out_stride);
    }
    const auto bytes = static_cast<size_t>(rows.size() * out_stride);
    if (bytes == 0) return;
    runs_[count_++] = {source.at(rows.begin), out, bytes};
    bytes_ += bytes;
    if (count_ == std::size(runs_)) flush();
  }

  void flush();

 private:
  Run runs_[256];
  size_t count_ = 0;
  size_t bytes_ = 0;
  int64_t array_bytes_;
};

}  // namespace batchloom
