#pragma once

#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// A number inside an item whose bytes are not in native order.
struct SwappedField {
  int64_t offset = 0;
  int64_t bytes = 0;

  bool operator==(const SwappedField&) const = default;
};

// A borrowed array whose first axis counts rows. Strides are in bytes, and may be zero or negative.
struct ArrayView {
  const std::byte* data = nullptr;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t item_bytes = 0;
  std::vector<SwappedField> swapped;
  bool mapped = false;  // from a file, so that reading ahead pays
};

}  // namespace batchloom
