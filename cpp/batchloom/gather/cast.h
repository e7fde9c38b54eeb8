#pragma once

#include "batchloom/gather/array_kernel.h"
#include "batchloom/gather/copy/column_cast.h"

namespace batchloom {

// As `Dense`, but the numbers are converted on their way. The arrays may differ in type.
class Cast final : public ArrayKernel {
 public:
  Cast(std::span<const ArrayView> arrays, ColumnCast cast);

  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;

 private:
  void convert(std::span<const int64_t> rows, std::byte* out) const;

  ColumnCast cast_;
  std::vector<Conversion> conversions_;  // of each chunk
  std::vector<int64_t> models_;          // for each chunk, the first that has its layout and type
  int64_t out_bytes_;                    // of a row
};

}  // namespace batchloom
