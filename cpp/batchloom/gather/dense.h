#pragma once

#include "batchloom/gather/array_kernel.h"

namespace batchloom {

// Copies rows as they are.
class Dense final : public ArrayKernel {
 public:
  // The arrays agree in item size too.
  explicit Dense(std::span<const ArrayView> arrays);

  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;

 private:
  void copy(std::span<const int64_t> rows, std::byte* out) const;
  void stream(std::span<const int64_t> rows, std::byte* out, int64_t array_bytes) const;

  bool one_layout_;
};

}  // namespace batchloom
