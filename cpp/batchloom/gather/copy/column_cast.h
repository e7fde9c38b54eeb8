#pragma once

#include <string>
#include <vector>

#include "batchloom/core/data_error.h"
#include "batchloom/gather/copy/conversion.h"

namespace batchloom {

// How a column's values become those of its batches.
struct ColumnCast {
  std::string column;                   // for errors
  std::vector<Conversion> conversions;  // one for each chunk

  // What so many bytes of the first chunk become.
  int64_t converted_bytes(int64_t bytes) const {
    return bytes / conversions.front().from().bytes * conversions.front().to().bytes;
  }

  [[noreturn]] void refuse(int64_t row, const Misfit& misfit) const {
    throw DataError(DataError::Kind::value,
                    column + ": " + describe(row, misfit, conversions.front().to()));
  }

  static std::string describe(int64_t row, const Misfit& misfit, const NumberType& type) {
    return "row " + std::to_string(row) + " holds " + misfit.value + ", which does not fit " +
           std::string(type.name) + "; cast to a dtype that holds it, or change the value";
  }
};

}  // namespace batchloom
