#pragma once

#include "batchloom/gather/column.h"
#include "batchloom/gather/part_index.h"
#include "batchloom/gather/row_layout.h"

namespace batchloom {

// Rows of one shape, from one array or from several laid end to end.
class Dense final : public Column {
 public:
  // There is at least one part, and all agree in item size and in shape past the first axis.
  explicit Dense(std::span<const ArrayView> parts);

  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;

 private:
  struct Part {
    const std::byte* data;
    int64_t stride;
    RowLayout layout;
  };

  void locate(std::span<const int64_t> rows, const std::byte** sources) const;

  std::vector<Part> parts_;
  PartIndex index_;
  std::vector<int64_t> shape_;
  bool one_layout_ = true;
};

}  // namespace batchloom
