#include "bindings/feed.h"

#include "batchloom/core/fork.h"
#include "bindings/gil.h"

namespace batchloom {

Feed::Feed(std::shared_ptr<const Epoch> epoch, std::vector<std::shared_ptr<const Column>> columns,
           std::vector<std::shared_ptr<const Outlet>> outlets, std::shared_ptr<Cursor> cursor,
           ThreadPolicy policy, py::object loan, py::object moved)
    : outlets_(std::move(outlets)),
      cursor_(std::move(cursor)),
      loan_(std::move(loan)),
      moved_(std::move(moved)),
      generation_(fork_generation()) {
  std::vector<Output> outputs;
  for (const auto& outlet : outlets_) outputs.push_back(outlet->output());
  Assembler assembler(std::move(columns), std::move(outputs));
  stream_ = std::make_unique<Stream>(std::move(epoch), std::move(assembler), cursor_->step, policy);
}

Feed::~Feed() {
  // A forked child would wait for ever on threads that exist only in its parent.
  if (generation_ != fork_generation()) static_cast<void>(stream_.release());
}

bool Feed::usable() const {
  return generation_ == fork_generation() && (moved_.is_none() || !moved_().cast<bool>());
}

py::dict Feed::next() {
  check_signals();  // a caller such as list() never does
  Batch* batch = stream_->poll();
  while (!batch) {
    // The stream touches no Python object, and the iterator admits one thread at a time.
    batch = without_gil([&] { return stream_->work(); });
    if (!batch) check_signals();
  }
  py::dict result;
  for (size_t i = 0; i < outlets_.size(); ++i) {
    const py::object value = outlets_[i]->hand_over(batch->arrays[i]);
    if (PyDict_SetItem(result.ptr(), outlets_[i]->name().ptr(), value.ptr()) != 0) {
      throw py::error_already_set();
    }
  }
  stream_->pop();
  ++cursor_->step;
  return result;
}

}  // namespace batchloom
