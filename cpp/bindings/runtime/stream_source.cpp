// The batches of an epoch, made by a stream and handed to Python.
#include <deque>

#include "batchloom/core/fork.h"
#include "batchloom/run/stream.h"
#include "bindings/python/from_threads.h"
#include "bindings/python/gil.h"
#include "bindings/python/quick_function.h"
#include "bindings/runtime/batch_maker.h"
#include "bindings/runtime/batch_source.h"
#include "bindings/runtime/change_checks.h"

namespace batchloom {
namespace {

class StreamSource final : public BatchSource {
 public:
  // `checks` are asked before each batch. `transform` is None, or is called on each batch.
  StreamSource(const py::object& epoch, int64_t first_step, int64_t end_step,
               std::shared_ptr<const BatchMaker> maker, ThreadPolicy policy, py::tuple checks,
               py::object transform)
      : epoch_(epoch),
        maker_(std::move(maker)),
        checks_(std::move(checks)),
        transform_(std::move(transform)),
        generation_(fork_generation()) {
    Stream::Allocator allocator;
    if (maker_->exporters_allocate()) allocator = [this](Batch& batch) { return allocate(batch); };
    const auto native = epoch.cast<std::shared_ptr<const Epoch>>();
    const auto start = [&] {
      stream_ = std::make_unique<Stream>(native, maker_->assembler(), Range{first_step, end_step},
                                         policy, allocator);
    };
    // It measures a few batches, which reads their offsets but no Python object.
    maker_->assembler().mapped() ? without_gil(start) : start();
  }

  ~StreamSource() override {
    if (generation_ != fork_generation()) {
      static_cast<void>(stream_.release());  // its threads exist only in the parent
    } else if (inside_kernel()) {  // maybe on one of its own workers, which cannot join itself
      on_main_thread([stream = stream_.release(), read = std::tuple(epoch_, maker_, allocated_)] {
        without_gil([=] { stream->stop(); });
        delete stream;
      });
    } else if (stream_->thread_setup().workers > 0) {
      without_gil([this] { stream_->stop(); });  // a worker may be waiting for a disk
    }
  }

  const ThreadSetup& thread_setup() const { return stream_->thread_setup(); }

  py::object next() override {
    if (ended()) return {};
    Batch* batch = stream_->poll();
    // Here the stream touches no Python object, and the iterator admits one thread at a time.
    if (!batch) batch = without_gil([&] { return stream_->work(); });
    if (!batch) return {};
    if (!stream_->confirmed()) without_gil([&] { stream_->confirm(*batch); });
    maker_->assembler().finish(*batch);
    py::object result =
        maker_->hand_over(*batch, allocated_.empty() ? py::handle() : allocated_.front());
    if (!allocated_.empty()) allocated_.pop_front();
    stream_->pop();
    if (transform_.is_none()) return result;
    return call(transform_, result);
  }

  bool ended() const override { return stream_->finished(); }

  bool usable() const override {
    return generation_ == fork_generation() &&
           (PyTuple_GET_SIZE(checks_.ptr()) == 0 || !has_changed(checks_));
  }

  bool reopens() const override { return true; }

  int traverse(visitproc visit, void* arg) const override {
    Py_VISIT(checks_.ptr());
    Py_VISIT(transform_.ptr());
    return 0;
  }

 private:
  std::exception_ptr allocate(Batch& batch) {
    try {
      allocated_.push_back(maker_->allocate(batch));
      return nullptr;
    } catch (const std::exception& error) {
      if (fails_batch(error, true)) return std::current_exception();
      throw;
    }
  }

  py::object epoch_;  // which keeps alive what its plan borrows
  std::shared_ptr<const BatchMaker> maker_;
  py::tuple checks_;
  py::object transform_;
  uint64_t generation_;
  std::deque<py::object> allocated_;  // for the batches in the making, if the exporters allocate
  std::unique_ptr<Stream> stream_;
};

}  // namespace

void bind_stream_source(py::module_& module) {
  module.def("has_changed", &has_changed);
  module.attr("have_same_items") =
      quick_function<2>("have_same_items", "have_same_items(arg0: object, arg1: object) -> bool",
                        [](const py::handle& one, const py::handle& other) {
                          return py::bool_(have_same_items(one, other));
                        });

  py::classh<ThreadPolicy>(module, "ThreadPolicy")
      .def(py::init<int64_t, bool, bool>(), py::arg("threads"), py::arg("use_all"),
           py::arg("look_ahead"));

  py::classh<ThreadSetup>(module, "ThreadSetup")
      .def_readonly("workers", &ThreadSetup::workers)
      .def_readonly("depth", &ThreadSetup::depth)
      .def_readonly("look_ahead", &ThreadSetup::look_ahead);

  py::classh<StreamSource, BatchSource>(module, "StreamSource")
      .def(py::init<const py::object&, int64_t, int64_t, std::shared_ptr<const BatchMaker>,
                    ThreadPolicy, py::tuple, py::object>())
      .def_property_readonly("thread_setup",
                             [](const StreamSource& self) { return self.thread_setup(); });
}

}  // namespace batchloom
