#pragma once

#include "bindings/bindings.h"

namespace batchloom {

// Where a `BatchIterator` gets its batches. Only one thread at a time calls it, with the GIL.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // The next batch. Null if the source has ended, or has worked for a while and is not done yet.
  virtual py::object next() = 0;
  virtual bool ended() const = 0;

  // False if it has to be replaced before the next batch.
  virtual bool usable() const { return true; }

  // Whether a new source can be opened at any step. If so, this one is replaced after an exception.
  virtual bool reopens() const { return false; }

  // Shows the garbage collector each Python object through which it could be part of a cycle.
  virtual int traverse(visitproc, void*) const { return 0; }
};

// The one rule for errors: whether this one belongs to the batch, which then counts as a step.
// Ctrl-C and our own bugs do not. Nor does a lack of memory or time, if the batch can be retried.
bool fails_batch(const std::exception& error, bool can_retry);

}  // namespace batchloom
