#pragma once

#include "batchloom/core/memory.h"
#include "batchloom/gather/copy/row_layout.h"

namespace batchloom {

// The rows of one borrowed array.
class Rows {
 public:
  explicit Rows(const ArrayView& array)
      : data_(array.data), stride_(array.strides.front()), layout_(array), mapped_(array.mapped) {}

  const RowLayout& layout() const { return layout_; }
  int64_t row_bytes() const { return layout_.row_bytes(); }
  // Whether consecutive rows are one stretch of memory, just as a batch has them.
  bool contiguous() const { return layout_.plain() && stride_ == row_bytes(); }
  bool mapped() const { return mapped_; }
  const std::byte* at(int64_t row) const { return data_ + row * stride_; }

  // The same for many.
  void locate(std::span<const int64_t> rows, const std::byte** out) const {
    const std::byte* const data = data_;  // copies, which the stores cannot change
    const int64_t stride = stride_;
#pragma GCC unroll 4
    for (const int64_t row : rows) *out++ = data + row * stride;
  }

  // Copies consecutive rows to places `out_stride` bytes apart.
  void copy(Range rows, std::byte* out, int64_t out_stride) const {
    if (rows.size() > 0) layout_.copy(at(rows.begin), stride_, rows.size(), out, out_stride);
  }
  void copy(Range rows, std::byte* out) const { copy(rows, out, row_bytes()); }

  // Starts these rows on their way from the disk.
  void read_ahead(Range rows) const {
    if (mapped_ && stride_ > 0) batchloom::read_ahead(at(rows.begin), rows.size() * stride_);
  }

 private:
  const std::byte* data_;
  int64_t stride_;
  RowLayout layout_;
  bool mapped_;
};

}  // namespace batchloom
