#pragma once

#include "batchloom/gather/kernel.h"
#include "batchloom/gather/sparse/sparse_rows.h"

namespace batchloom {

// Sparse rows as a dense matrix, with the bits that SciPy's `toarray` gives.
class Densified final : public Kernel {
 public:
  explicit Densified(SparseRows rows) : rows_(std::move(rows)) {}

  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  bool mapped() const override { return rows_.mapped(); }
  void read_ahead(Range rows) const override { rows_.read_ahead(rows); }

 private:
  SparseRows rows_;
};

}  // namespace batchloom
