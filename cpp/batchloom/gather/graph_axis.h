#pragma once

#include <memory>
#include <optional>
#include <string>

#include "batchloom/core/data_error.h"
#include "batchloom/gather/copy/offsets.h"

namespace batchloom {

// Something that each graph has a number of, such as nodes or edges.
//
// Its offsets must not change, since several kernels size and fill their arrays by them.
//
// A padded batch follows jraph: one extra graph owns all the padding, and empty graphs follow it.
struct GraphAxis {
  std::shared_ptr<const Offsets> offsets;
  std::string column;  // for errors, as is `what`
  std::string what;
  std::optional<int64_t> padded;  // the fixed size of this axis in a batch
  int64_t reserved = 0;           // of which the padding graph needs at least this many

  // The size of this axis in a batch.
  int64_t size(const Selection& selection) const {
    const int64_t real = offsets->total(selection, selection.size());
    if (padded && real > *padded - reserved) {
      throw DataError(DataError::Kind::value, column + ": a batch has " + std::to_string(real) +
                                                  " " + what + ", but pad_to leaves room for " +
                                                  std::to_string(*padded - reserved) +
                                                  "; raise it, or use Budget");
    }
    return padded.value_or(real);
  }
};

}  // namespace batchloom
