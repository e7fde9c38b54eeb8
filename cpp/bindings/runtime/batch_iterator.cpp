// The iterator behind every `for batch in loader`: one native call a batch, and no Python frame.
#include <chrono>
#include <thread>

#include "batchloom/core/data_error.h"
#include "batchloom/core/fork.h"
#include "bindings/python/errors.h"
#include "bindings/python/gil.h"
#include "bindings/runtime/batch_source.h"

namespace batchloom {

bool fails_batch(const std::exception& error, bool can_retry) {
  const auto* raised = dynamic_cast<const py::error_already_set*>(&error);
  if (!raised) return dynamic_cast<const DataError*>(&error) != nullptr;
  const bool transient = raised->matches(PyExc_MemoryError) || raised->matches(PyExc_TimeoutError);
  return raised->matches(PyExc_Exception) && !(transient && can_retry);
}

namespace {

// How far a pass has come. A loader's state reads it, also after the iterator has gone.
struct Cursor {
  static constexpr int64_t kUnknown = -1;

  void advance() { finished = ++step == end; }

  int64_t step = 0;  // just after the last batch that the caller got, or saw fail
  int64_t end = kUnknown;
  bool finished = false;
};

// Batches from any Python iterator, such as torch's own. One of ours may have `reopens`.
class PythonSource final : public BatchSource {
 public:
  explicit PythonSource(py::object iterator)
      : iterator_(std::move(iterator)), reopens_(py::hasattr(iterator_, "reopens")) {}

  py::object next() override {
    PyObject* batch = parking([&] { return PyIter_Next(iterator_.ptr()); });
    ended_ = !batch && !PyErr_Occurred();
    return ended_ ? py::object() : steal_or_raise(batch);
  }

  bool ended() const override { return ended_; }
  bool reopens() const override { return reopens_; }

  int traverse(visitproc visit, void* arg) const override { return visit(iterator_.ptr(), arg); }

 private:
  py::object iterator_;
  bool reopens_;
  bool ended_ = false;
};

// Whenever it has no usable source it calls `open` for one that goes on from the cursor: at the
// first next(), after a fork or an exception, and when a source ends. None ends the pass.
class BatchIterator {
 public:
  void start(py::object open, std::shared_ptr<Cursor> cursor) {
    if (cursor_) throw py::type_error("the iterator has been initialised already");
    open_ = std::move(open);
    cursor_ = std::move(cursor);
  }

  // A null object at the end.
  py::object next() {
    if (!open_) throw py::type_error("the iterator was never initialised");
    const Turn turn(*this);
    while (cursor_->step != cursor_->end) {
      check_signals();  // a caller such as list() never does
      if (!(source_ && source_->usable()) && !reopen()) break;
      if (py::object batch = pull()) return batch;
    }
    cursor_->finished = true;
    return {};
  }

  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(open_.ptr());
    return source_ ? source_->traverse(visit, arg) : 0;
  }

  void clear() {
    source_.reset();
    open_ = {};
  }

 private:
  // Admits one thread at a time, although next() gives up the GIL. The GIL guards these fields.
  class Turn {
   public:
    explicit Turn(BatchIterator& owner) : owner_(owner) {
      const auto self = std::this_thread::get_id();
      while (owner.user_ != std::thread::id() && owner.user_generation_ == fork_generation()) {
        if (owner.user_ == self) throw py::value_error("next() was called inside next()");
        without_gil([] { std::this_thread::sleep_for(std::chrono::microseconds(50)); });
        check_signals();
      }
      owner.user_ = self;
      owner.user_generation_ = fork_generation();
    }
    ~Turn() { owner_.user_ = {}; }

   private:
    BatchIterator& owner_;
  };

  bool reopen() {
    source_.reset();
    py::object opened = call(open_);
    if (opened.is_none()) return false;
    if (PyIter_Check(opened.ptr())) {
      source_ = std::make_unique<PythonSource>(std::move(opened));
    } else {
      source_ = opened.cast<std::unique_ptr<BatchSource>>();
    }
    return true;
  }

  py::object pull() {
    py::object batch;
    std::exception_ptr failure;
    try {
      batch = source_->next();
      if (batch) cursor_->advance();
    } catch (const std::exception& error) {
      if (fails_batch(error, source_->reopens())) cursor_->advance();
      failure = std::current_exception();
    }
    // At once, since a caller that counts its steps never asks for the end.
    if (source_->ended() || (failure && source_->reopens())) source_.reset();
    if (failure) std::rethrow_exception(failure);
    return batch;
  }

  py::object open_;
  std::shared_ptr<Cursor> cursor_;
  std::unique_ptr<BatchSource> source_;
  std::thread::id user_;
  uint64_t user_generation_ = 0;
};

// The type is written against Python's own API: pybind11's dispatch would cost as much as a small
// batch, and its classes hide their members from the garbage collector.
struct IteratorObject {
  PyObject base;
  BatchIterator iterator;
};

BatchIterator& iterator_of(PyObject* self) {
  return reinterpret_cast<IteratorObject*>(self)->iterator;
}

PyObject* iterator_new(PyTypeObject* type, PyObject*, PyObject*) {
  PyObject* self = type->tp_alloc(type, 0);
  if (self) new (&iterator_of(self)) BatchIterator;
  return self;
}

int iterator_init(PyObject* self, PyObject* arguments, PyObject*) {
  PyObject* open = nullptr;
  PyObject* cursor = nullptr;
  if (!PyArg_ParseTuple(arguments, "OO", &open, &cursor)) return -1;
  try {
    iterator_of(self).start(py::reinterpret_borrow<py::object>(open),
                            py::cast<std::shared_ptr<Cursor>>(cursor));
    return 0;
  } catch (const std::exception&) {
    raise_current_exception();
    return -1;
  }
}

PyObject* iterator_next(PyObject* self) {
  try {
    return iterator_of(self).next().release().ptr();
  } catch (const std::exception&) {
    raise_current_exception();
    return nullptr;
  }
}

int iterator_traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return iterator_of(self).traverse(visit, arg);
}

int iterator_clear(PyObject* self) {
  iterator_of(self).clear();
  return 0;
}

void iterator_dealloc(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  iterator_of(self).~BatchIterator();
  type->tp_free(self);
  Py_DECREF(type);
}

py::object iterator_type() {
  const auto slot = [](int number, auto* function) {
    return PyType_Slot{number, reinterpret_cast<void*>(function)};
  };
  PyType_Slot slots[] = {
      slot(Py_tp_new, iterator_new),           slot(Py_tp_init, iterator_init),
      slot(Py_tp_iter, PyObject_SelfIter),     slot(Py_tp_iternext, iterator_next),
      slot(Py_tp_traverse, iterator_traverse), slot(Py_tp_clear, iterator_clear),
      slot(Py_tp_dealloc, iterator_dealloc),   {}};
  PyType_Spec spec{"batchloom._core.BatchIterator", sizeof(IteratorObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
  return steal_or_raise(PyType_FromSpec(&spec));
}

}  // namespace

void bind_batch_iterator(py::module_& module) {
  py::classh<Cursor>(module, "Cursor")
      .def(py::init<>())
      .def_readwrite("step", &Cursor::step)
      .def_readwrite("end", &Cursor::end)
      .def_readonly("finished", &Cursor::finished)
      .def("advance", &Cursor::advance);
  const py::classh<BatchSource> base_source(module, "BatchSource");
  module.attr("BatchIterator") = iterator_type();
}

}  // namespace batchloom
