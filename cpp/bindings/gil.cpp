#include "bindings/gil.h"

#include <unistd.h>

namespace batchloom {

void restore_gil(PyThreadState* state) {
  struct ParkIfUnwinding {
    bool returned = false;
    ~ParkIfUnwinding() {
      while (!returned) pause();
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.returned = true;
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void check_signals_without_gil() {
  restore_gil(PyGILState_GetThisThreadState());
  std::exception_ptr error;
  if (PyErr_CheckSignals() != 0) error = std::make_exception_ptr(py::error_already_set());
  PyEval_SaveThread();
  if (error) std::rethrow_exception(error);
}

}  // namespace batchloom
