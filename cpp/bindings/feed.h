#pragma once

#include "batchloom/run/stream.h"
#include "bindings/outlet.h"

namespace batchloom {

// The number of an epoch's batches that have been delivered. The loader's state reads it.
struct Cursor {
  int64_t step = 0;
};

// A stream together with the Python objects that it needs, giving dicts.
class Feed {
 public:
  // `loan` keeps the columns' memory alive. `moved`, unless None, is asked before each batch
  // whether that memory has gone elsewhere all the same.
  Feed(std::shared_ptr<const Epoch> epoch, std::vector<std::shared_ptr<const Column>> columns,
       std::vector<std::shared_ptr<const Outlet>> outlets, std::shared_ptr<Cursor> cursor,
       ThreadPolicy policy, py::object loan, py::object moved);
  ~Feed();

  const Pace& pace() const { return stream_->pace(); }
  bool finished() const { return stream_->finished(); }

  // False after a fork or a move. A new feed then carries on from the cursor.
  bool usable() const;

  py::dict next();

 private:
  std::vector<std::shared_ptr<const Outlet>> outlets_;
  std::shared_ptr<Cursor> cursor_;
  py::object loan_;
  py::object moved_;
  uint64_t generation_;
  std::unique_ptr<Stream> stream_;  // last, so that its threads stop before the loan ends
};

}  // namespace batchloom
