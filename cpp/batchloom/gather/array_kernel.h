#pragma once

#include <algorithm>

#include "batchloom/gather/copy/chunk_index.h"
#include "batchloom/gather/copy/copy_rows.h"
#include "batchloom/gather/copy/rows.h"
#include "batchloom/gather/kernel.h"

namespace batchloom {

// The base of kernels whose rows have one shape, and lie in one array or in several end to end.
class ArrayKernel : public Kernel {
 public:
  void measure(const Selection& selection, std::span<Array> arrays) const final {
    arrays[0].shape = shape_;
    arrays[0].shape.front() = selection.size();
  }
  bool mapped() const final { return std::ranges::any_of(chunks_, &Rows::mapped); }
  void add_sources(const Selection& selection, Sources& sources) const final {
    for (const int64_t row : selection.rows) sources.push_back(chunks_[find(row).chunk].at(0));
  }
  void read_ahead(Range rows) const final {
    index_.for_each_chunk(rows, [&](int64_t chunk, Range own) { chunks_[chunk].read_ahead(own); });
  }

 protected:
  // There is at least one array, and all agree in shape past the first axis.
  explicit ArrayKernel(std::span<const ArrayView> arrays) : shape_(arrays.front().shape) {
    int64_t room = kStaysCached;
    for (const ArrayView& array : arrays) {
      if (!is_chunk(array)) continue;
      chunks_.emplace_back(array);
      index_.append(array.shape.front());
      if (room >= 0) room -= array.shape.front() * chunks_.back().row_bytes();
    }
    cached_ = room >= 0;
  }

  // The strides of an empty array are arbitrary, so it is left out.
  static bool is_chunk(const ArrayView& array) { return array.shape.front() > 0; }

  const std::vector<Rows>& chunks() const { return chunks_; }
  ChunkIndex::Found find(int64_t row) const { return index_.find(row); }
  // Whether all the rows are few enough to stay in the processor's cache.
  bool cached() const { return cached_; }

 private:
  std::vector<Rows> chunks_;
  ChunkIndex index_;
  std::vector<int64_t> shape_;
  bool cached_;
};

}  // namespace batchloom
