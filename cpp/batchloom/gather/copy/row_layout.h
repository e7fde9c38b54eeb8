#pragma once

#include <span>
#include <vector>

#include "batchloom/core/array_view.h"

namespace batchloom {

// How the items of one row lie in memory, and so how to copy rows into C order and native byte
// order.
class RowLayout {
 public:
  explicit RowLayout(const ArrayView& array);

  int64_t row_bytes() const { return row_bytes_; }
  bool plain() const { return axes_.empty() && swapped_.empty(); }

  // Copies the rows that start at `sources` to consecutive places at `out`.
  void copy(std::span<const std::byte* const> sources, std::byte* out, bool cached) const;

  // The same for `count` rows that lie `stride` bytes apart, to places `out_stride` apart.
  void copy(const std::byte* first, int64_t stride, int64_t count, std::byte* out,
            int64_t out_stride) const;

  // Copies whole items of one row: those that make up these bytes of its copy.
  void copy_part(const std::byte* row, Range part, std::byte* out) const;

  bool operator==(const RowLayout&) const = default;

 private:
  struct Axis {
    int64_t size;
    int64_t stride;

    bool operator==(const Axis&) const = default;
  };

  std::byte* copy_strided(const std::byte* from, std::span<const Axis> axes, std::byte* out) const;
  void swap_bytes(std::byte* items, int64_t bytes) const;

  int64_t item_bytes_;
  int64_t row_bytes_;
  int64_t run_bytes_;       // the longest contiguous stretch
  std::vector<Axis> axes_;  // along which such runs repeat; none if the row is one run
  std::vector<SwappedField> swapped_;
};

}  // namespace batchloom
