#pragma once

#include "batchloom/gather/copy/chunk_index.h"
#include "batchloom/gather/copy/rows.h"
#include "batchloom/gather/kernel.h"

namespace batchloom {

// Rows of one shape, from one array or from several laid end to end.
class Dense final : public Kernel {
 public:
  // There is at least one chunk, and all agree in item size and in shape past the first axis.
  explicit Dense(std::span<const ArrayView> chunks);

  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  bool mapped() const override;
  void read_ahead(Range rows) const override;

 private:
  void copy(std::span<const int64_t> rows, std::byte* out) const;
  void stream(std::span<const int64_t> rows, std::byte* out, int64_t array_bytes) const;

  std::vector<Rows> chunks_;
  ChunkIndex index_;
  std::vector<int64_t> shape_;
  int64_t bytes_ = 0;
  bool one_layout_ = true;
};

}  // namespace batchloom
