#include "bindings/runtime/feed.h"

#include "batchloom/core/file_error.h"
#include "batchloom/core/fork.h"
#include "bindings/python/gil.h"

namespace batchloom {
namespace {

// As opposed to an interrupt or a lack of memory, after which the same batch is worth another try.
bool is_bad_data(const std::exception& error) {
  if (const auto* raised = dynamic_cast<const py::error_already_set*>(&error)) {
    return raised->matches(PyExc_OSError) && !raised->matches(PyExc_TimeoutError);
  }
  return dynamic_cast<const FileError*>(&error) || dynamic_cast<const std::logic_error*>(&error);
}

}  // namespace

Feed::Feed(const py::object& epoch, std::shared_ptr<const BatchMaker> maker,
           std::shared_ptr<Cursor> cursor, ThreadPolicy policy)
    : epoch_(epoch),
      maker_(std::move(maker)),
      cursor_(std::move(cursor)),
      generation_(fork_generation()) {
  Stream::Allocator allocator;
  if (maker_->exporters_allocate()) {
    allocator = [this](Batch& batch) { allocated_.push_back(maker_->allocate(batch)); };
  }
  stream_ = std::make_unique<Stream>(epoch.cast<std::shared_ptr<const Epoch>>(),
                                     maker_->assembler(), cursor_->next, policy, allocator);
  // So it is, if bad data took the place of the last batch.
  cursor_->finished = stream_->finished() && stream_->steps() > 0;
}

Feed::~Feed() {
  // A forked child would wait for ever on threads that exist only in its parent.
  if (generation_ != fork_generation()) static_cast<void>(stream_.release());
}

bool Feed::usable() const { return generation_ == fork_generation() && !maker_->stale(); }

py::object Feed::next() {
  check_signals();  // a caller such as list() never does
  Batch& batch = filled_batch();
  py::object result =
      maker_->hand_over(batch, allocated_.empty() ? py::dict() : allocated_.front());
  if (!allocated_.empty()) allocated_.pop_front();
  stream_->pop();
  cursor_->advance(stream_->steps());
  return result;
}

Batch& Feed::filled_batch() {
  while (true) {
    try {
      Batch* batch = stream_->poll();
      // Here the stream touches no Python object, and the iterator admits one thread at a time.
      if (!batch) batch = without_gil([&] { return stream_->work(); });
      if (batch) {
        maker_->assembler().finish(*batch);
        return *batch;
      }
    } catch (const std::exception& error) {
      cursor_->next += is_bad_data(error);
      throw;
    }
    check_signals();
  }
}

}  // namespace batchloom
