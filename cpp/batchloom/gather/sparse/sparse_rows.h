#pragma once

#include <memory>
#include <optional>

#include "batchloom/gather/copy/column_cast.h"
#include "batchloom/gather/copy/offsets.h"
#include "batchloom/gather/copy/rows.h"

namespace batchloom {

// The rows of CSR matrices that lie end to end. A row's entries may come in any order and may
// repeat, and their indices are checked only as they are used.
class SparseRows {
 public:
  // How values add up. An integer wraps round, so its sign does not matter.
  enum class Kind { boolean, integer, real, complex };

  // Both arrays are contiguous, aligned and in native byte order.
  struct Chunk {
    Rows indices;  // int32 or int64
    Rows values;
    Kind kind;
  };

  struct Row {
    int64_t number;
    int64_t chunk;
    const std::byte* indices;
    const std::byte* values;
    int64_t size;
    int64_t index_bytes;
    int64_t value_bytes;

    // Calls visit(a span of the indices).
    template <class Visit>
    auto with_indices(const Visit& visit) const {
      if (index_bytes == 8)
        return visit(std::span(reinterpret_cast<const int64_t*>(indices), size));
      return visit(std::span(reinterpret_cast<const std::int32_t*>(indices), size));
    }
  };

  SparseRows(std::vector<Chunk> chunks, std::shared_ptr<const Offsets> offsets, int64_t width,
             std::optional<ColumnCast> cast);

  const Offsets& offsets() const { return *offsets_; }
  int64_t width() const { return width_; }
  int64_t value_bytes() const { return value_bytes_; }  // in a batch
  bool casts() const { return cast_.has_value(); }

  Row find(int64_t row) const;
  void prefetch(int64_t row) const;

  // Adds the row's values, in their order and their own type, to a dense row of that type.
  void add_to(const Row& row, std::byte* dense) const;

  // The same entries with rising indices, each once. The result points into `memory`.
  Row summed(const Row& row, std::vector<int64_t>& memory) const;

  // Copies so many values of the row's own type, and casts them if the column does.
  void write(const Row& row, const std::byte* values, int64_t count, std::byte* out) const;

  bool mapped() const;
  void read_ahead(Range rows) const;

 private:
  [[noreturn]] void refuse_index(int64_t row, int64_t index) const;

  std::vector<Chunk> chunks_;
  std::shared_ptr<const Offsets> offsets_;
  int64_t width_;
  std::optional<ColumnCast> cast_;
  int64_t value_bytes_;
};

}  // namespace batchloom
