#pragma once

#include <new>
#include <span>

#include "batchloom/core/selection.h"
#include "batchloom/gather/copy/part_index.h"

namespace batchloom {

// Which values belong to each row of a column whose rows vary in size. In each part, row i has the
// values [offsets[i], offsets[i + 1]). The offsets are borrowed.
class Offsets {
 public:
  struct Found {
    int64_t part;
    Range values;
  };

  explicit Offsets(std::vector<std::span<const int64_t>> offsets) : offsets_(std::move(offsets)) {
    for (const auto part : offsets_) index_.append(std::ssize(part) - 1);
  }

  Found find(int64_t whole_row) const {
    const auto [part, row] = index_.find(whole_row);
    return {part, {offsets_[part][row], offsets_[part][row + 1]}};
  }

  int64_t size_of(int64_t row) const { return find(row).values.size(); }

  // The values of a selection's first `entries`.
  int64_t total(const Selection& selection, int64_t entries) const {
    int64_t sum = 0;
    for (int64_t entry = 0; entry < entries; ++entry) {
      // Rows may repeat, and a sum that wrapped round would size a buffer too small.
      if (__builtin_add_overflow(sum, size_of(selection.rows[entry]), &sum)) throw std::bad_alloc();
    }
    return sum;
  }

  // Calls visit(part, values) for each part that has some of `rows`.
  template <class Visit>
  void for_each_part(Range rows, const Visit& visit) const {
    index_.for_each_part(rows, [&](int64_t part, Range own) {
      visit(part, Range{offsets_[part][own.begin], offsets_[part][own.end]});
    });
  }

 private:
  std::vector<std::span<const int64_t>> offsets_;
  PartIndex index_;
};

}  // namespace batchloom
