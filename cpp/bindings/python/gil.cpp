#include "bindings/python/gil.h"

namespace batchloom {

void restore_gil(PyThreadState* state) {
  parking([=] {
    PyEval_RestoreThread(state);
    return true;
  });
}

void check_signals() {
  if (parking(PyErr_CheckSignals) != 0) throw py::error_already_set();
}

void check_signals_without_gil() {
  restore_gil(PyGILState_GetThisThreadState());
  std::exception_ptr error;
  if (parking(PyErr_CheckSignals) != 0) error = std::make_exception_ptr(py::error_already_set());
  PyEval_SaveThread();
  if (error) std::rethrow_exception(error);
}

}  // namespace batchloom
