#pragma once

#include <cstring>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Borrowed offsets: row i has the values [array[i], array[i + 1]). They may be a file too large to
// read through, so whoever uses one checks it.
struct OffsetArray {
  enum class Form {
    int64,
    int32,
    // As in Megatron's index: int64, counted in bytes, and without the last, which is `values`.
    byte_positions,
  };

  const std::byte* offsets;  // not necessarily aligned
  Form form;
  int64_t rows;
  int64_t values;
  bool mapped;
  int value_bits = 0;  // for byte positions: a value has 2^value_bits bytes

  int64_t operator[](int64_t row) const {
    if (form == Form::int64) [[likely]] {
      return load<int64_t>(row);
    }
    if (form == Form::int32) return load<std::int32_t>(row);
    if (row == rows) return values;
    const auto position = load<int64_t>(row);
    const bool inside_a_value = position & ((int64_t{1} << value_bits) - 1);
    return inside_a_value ? -1 : position >> value_bits;
  }

  void prefetch(int64_t row) const {
    __builtin_prefetch(offsets + row * (form == Form::int32 ? 4 : 8));
  }

  template <class T>
  T load(int64_t row) const {
    T offset;
    std::memcpy(&offset, offsets + row * sizeof(T), sizeof(T));
    return offset;
  }
};

}  // namespace batchloom
