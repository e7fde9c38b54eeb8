#pragma once

#include "batchloom/gather/kernel.h"
#include "batchloom/gather/sparse/sparse_rows.h"

namespace batchloom {

// Sparse rows as a CSR matrix in which each row's indices rise, as torch and MXNet require.
//
// It is one key of a batch, so its three arrays share one buffer of bytes, which begins with a
// `Header`.
class Csr final : public Kernel {
 public:
  struct Header {
    int64_t rows;
    int64_t entries;
    int64_t index_bytes;  // 4, unless an index or an offset needs 8
    int64_t offsets_at;   // these three count bytes
    int64_t indices_at;
    int64_t values_at;
  };

  explicit Csr(SparseRows rows) : rows_(std::move(rows)) {}

  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  void finish(const Selection& selection, std::span<const Array> arrays) const override;
  bool mapped() const override { return rows_.mapped(); }
  void read_ahead(Range rows) const override { rows_.read_ahead(rows); }

 private:
  Header layout(int64_t rows, int64_t entries) const;
  Header layout_of(const Selection& selection, const Array& array) const;
  bool copy_indices(const SparseRows::Row& row, int64_t index_bytes, std::byte* out) const;

  SparseRows rows_;
};

}  // namespace batchloom
