// The iterator behind `for batch in loader`: one native call a batch, and no Python frame.
#include <chrono>
#include <thread>

#include "batchloom/core/fork.h"
#include "bindings/python/gil.h"
#include "bindings/python/iterator.h"
#include "bindings/runtime/feed.h"

namespace batchloom {
namespace {

// Whenever it has no usable feed it asks its Python subclass's `_open` for one: at the first
// next(), after a fork, and after an exception, so an exception never ends an epoch early.
class Batches {
 public:
  // A null object at the end.
  py::object next(py::handle self) {
    const Turn turn(*this);
    if (finished_) return {};
    // Out of the member while in use, so that an exception discards it.
    std::unique_ptr<Feed> feed = std::move(feed_);
    if (!feed || !feed->usable()) {
      feed.reset();
      feed = call(self.attr("_open")).cast<std::unique_ptr<Feed>>();
    }
    py::object batch;
    if (!feed->finished()) batch = feed->next();
    finished_ = feed->finished();
    if (!finished_) feed_ = std::move(feed);
    return batch;
  }

  std::optional<ThreadSetup> thread_setup() const {
    return feed_ ? std::optional(feed_->thread_setup()) : std::nullopt;
  }

 private:
  // Admits one thread at a time, although next() gives up the GIL. The GIL guards these fields.
  class Turn {
   public:
    explicit Turn(Batches& batches) : batches_(batches) {
      const auto self = std::this_thread::get_id();
      while (batches.user_ != std::thread::id() && batches.user_generation_ == fork_generation()) {
        if (batches.user_ == self) throw py::value_error("next() was called inside next()");
        without_gil([] { std::this_thread::sleep_for(std::chrono::microseconds(50)); });
        check_signals();
      }
      batches.user_ = self;
      batches.user_generation_ = fork_generation();
    }
    ~Turn() { batches_.user_ = {}; }

   private:
    Batches& batches_;
  };

  std::unique_ptr<Feed> feed_;
  bool finished_ = false;
  std::thread::id user_;
  uint64_t user_generation_ = 0;
};

}  // namespace

void bind_batches(py::module_& module) {
  py::classh<Cursor>(module, "Cursor")
      .def(py::init<int64_t>())
      .def_readonly("step", &Cursor::step)
      .def_readonly("finished", &Cursor::finished)
      .def("advance", &Cursor::advance);

  py::classh<ThreadPolicy>(module, "ThreadPolicy")
      .def(py::init<int64_t, bool, bool>(), py::arg("threads"), py::arg("use_all"),
           py::arg("look_ahead"));

  py::classh<ThreadSetup>(module, "ThreadSetup")
      .def_readonly("workers", &ThreadSetup::workers)
      .def_readonly("depth", &ThreadSetup::depth)
      .def_readonly("look_ahead", &ThreadSetup::look_ahead);

  py::classh<Feed>(module, "Feed")
      .def(py::init<const py::object&, std::shared_ptr<const BatchMaker>, std::shared_ptr<Cursor>,
                    ThreadPolicy>());

  py::class_<Batches>(module, "Batches", as_iterator<Batches>())
      .def(py::init<>())
      .def_property_readonly("_thread_setup", &Batches::thread_setup);
}

}  // namespace batchloom
