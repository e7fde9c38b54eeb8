#pragma once

#include <stdexcept>
#include <vector>

#include "batchloom/core/selection.h"

namespace batchloom {

// The runs of a column's rows that its kernels hold, while the others lie in a remote store.
class ResidentRows {
 public:
  struct Run {
    int64_t begin;
    int64_t end;
    int64_t held_at;  // the kernels' number for its first row

    bool operator==(const Run&) const = default;
  };

  // There is at least one run, and they rise.
  explicit ResidentRows(std::vector<Run> runs) : runs_(std::move(runs)) {}

  bool operator==(const ResidentRows&) const = default;

  // The kernels' number for a row of the column.
  int64_t operator[](int64_t row) const {
    const Run* run = runs_.data();
    for (size_t left = runs_.size(); left > 1; left -= left / 2) {
      run += run[left / 2].begin <= row ? left / 2 : 0;  // with no branch, as rows are shuffled
    }
    if (row < run->begin || row >= run->end) throw std::logic_error("a row has not been fetched");
    return row - run->begin + run->held_at;
  }

 private:
  std::vector<Run> runs_;
};

}  // namespace batchloom
