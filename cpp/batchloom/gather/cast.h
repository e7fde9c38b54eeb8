#pragma once

#include "batchloom/gather/copy/chunk_index.h"
#include "batchloom/gather/copy/column_cast.h"
#include "batchloom/gather/copy/rows.h"
#include "batchloom/gather/kernel.h"

namespace batchloom {

// As `Dense`, but the numbers are converted on their way. The chunks may differ in type.
class Cast final : public Kernel {
 public:
  Cast(std::span<const ArrayView> chunks, ColumnCast cast);

  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  bool mapped() const override;
  void read_ahead(Range rows) const override;

 private:
  void convert(std::span<const int64_t> rows, std::byte* out) const;

  std::vector<Rows> chunks_;
  std::vector<int64_t> models_;  // for each chunk, the first that has its layout and type
  ColumnCast cast_;
  ChunkIndex index_;
  std::vector<int64_t> shape_;
  int64_t out_bytes_;  // of a row
  bool cached_;
};

}  // namespace batchloom
