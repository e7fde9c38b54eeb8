#pragma once

#include <algorithm>

#include "batchloom/gather/column.h"

namespace batchloom {

// The source row of each entry, as int64.
class RowNumbers final : public Column {
 public:
  void measure(const Selection& selection, std::span<Array> arrays) const override {
    arrays[0].shape = {selection.size()};
  }

  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override {
    std::copy_n(selection.rows.begin() + entries.begin, entries.size(),
                arrays[0].data<int64_t>() + entries.begin);
  }
};

}  // namespace batchloom
