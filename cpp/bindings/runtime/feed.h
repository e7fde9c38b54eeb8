#pragma once

#include <deque>

#include "batchloom/run/stream.h"
#include "bindings/runtime/batch_maker.h"

namespace batchloom {

// How far a pass has come. The loader's state reads it.
struct Cursor {
  explicit Cursor(int64_t first) : step(first), next(first) {}

  // Counts the next batch, of `steps` in all, as delivered.
  void advance(int64_t steps) {
    step = ++next;
    finished = step == steps;
  }

  int64_t step;  // just after the last batch that was delivered
  int64_t next;  // further on, if bad data has since been reported in place of a batch
  bool finished = false;
};

// A stream together with the Python objects that it needs, giving dicts.
class Feed {
 public:
  Feed(const py::object& epoch, std::shared_ptr<const BatchMaker> maker,
       std::shared_ptr<Cursor> cursor, ThreadPolicy policy);
  ~Feed();

  const ThreadSetup& thread_setup() const { return stream_->thread_setup(); }
  bool finished() const { return stream_->finished(); }

  // False after a fork, or once the data has moved. A new feed then carries on from the cursor.
  bool usable() const;

  py::object next();

 private:
  Batch& filled_batch();

  py::object epoch_;  // which keeps alive what its plan borrows
  std::shared_ptr<const BatchMaker> maker_;
  std::shared_ptr<Cursor> cursor_;
  uint64_t generation_;
  std::deque<py::dict> allocated_;  // the batches in the making, if the exporters allocate
  std::unique_ptr<Stream> stream_;  // last, so that its threads stop before the rest goes
};

}  // namespace batchloom
