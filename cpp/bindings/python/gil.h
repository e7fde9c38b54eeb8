#pragma once

#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include "batchloom/core/interrupt.h"
#include "bindings/bindings.h"
#include "bindings/python/parking.h"

namespace batchloom {

inline py::object steal_or_raise(PyObject* object) {
  if (!object) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

// As an attribute's name, it is found through the type's cache of attributes.
inline py::object interned(const char* name) {
  return steal_or_raise(PyUnicode_InternFromString(name));
}

// Calls Python code. Use it in place of `function(arguments...)`, for the reason in parking.h.
template <class... Handles>
py::object call(const py::handle& function, const Handles&... arguments) {
  PyObject* const vector[] = {arguments.ptr()..., nullptr};
  return steal_or_raise(parking(
      [&] { return PyObject_Vectorcall(function.ptr(), vector, sizeof...(Handles), nullptr); }));
}

// Fewer bytes are copied sooner than the GIL would come back.
constexpr int64_t kQuickBytes = 256 << 10;

void restore_gil(PyThreadState* state);

// Raises what a pending signal handler raises. Needs the GIL.
void check_signals();

// The same, for the thread inside `without_gil`.
void check_signals_without_gil();

// Runs `task`, which must not touch Python objects, and lets Ctrl-C interrupt it. This stands in
// for gil_scoped_release, whose noexcept destructor aborts the process when a daemon thread exits.
template <class Task>
auto without_gil(const Task& task) {
  if constexpr (std::is_void_v<decltype(task())>) {
    const InterruptCheck outer = std::exchange(interrupt_check, check_signals_without_gil);
    PyThreadState* state = PyEval_SaveThread();
    std::exception_ptr error;
    try {
      task();
    } catch (...) {
      error = std::current_exception();
    }
    restore_gil(state);
    interrupt_check = outer;
    if (error) std::rethrow_exception(error);
  } else {
    std::optional<decltype(task())> result;
    without_gil([&] { result.emplace(task()); });
    return std::move(*result);
  }
}

// Runs `task` with the GIL, on a thread that holds it or is inside `without_gil`.
template <class Task>
auto with_gil(const Task& task) {
  if (PyGILState_Check()) return task();
  restore_gil(PyGILState_GetThisThreadState());
  std::optional<decltype(task())> result;
  std::exception_ptr error;
  try {
    result.emplace(task());
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  PyEval_SaveThread();
  if (!result) std::rethrow_exception(error);
  return std::move(*result);
}

// The constructor runs without the GIL. The arrays it reads are kept alive by the call's arguments.
template <class T, class... Arguments>
std::shared_ptr<T> build(const Arguments&... arguments) {
  return without_gil([&] { return std::make_shared<T>(arguments...); });
}

}  // namespace batchloom
