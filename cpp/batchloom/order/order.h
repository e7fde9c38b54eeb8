#pragma once

#include <functional>
#include <span>

#include "batchloom/core/selection.h"

namespace batchloom {

// Writes the rows at positions first, first + 1, ... of one epoch. It is a pure function, called
// from any thread, and it may refer to the order that made it.
using RowReader = std::function<void(int64_t first, std::span<int64_t> rows)>;

// Writes which rows lie around a position of one epoch, on the same terms.
using HintReader = std::function<void(int64_t position, ReadAheadHint&)>;

// Which rows an epoch holds and in what order, apart from how they are grouped into batches.
class Order {
 public:
  virtual ~Order() = default;

  virtual int64_t size() const = 0;
  virtual RowReader reader(Key seed, int64_t epoch) const = 0;

  // Empty unless the order stays in one part of the data for many steps.
  virtual HintReader hints(Key /*seed*/, int64_t /*epoch*/) const { return nullptr; }
};

}  // namespace batchloom
