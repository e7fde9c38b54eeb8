#include "bindings/python/errors.h"

#include <new>

#include "batchloom/core/data_error.h"
#include "bindings/bindings.h"

namespace batchloom {

void translate_exception(std::exception_ptr thrown) {
  // pybind11 would pass on the C++ library's own words, and length_error as a ValueError.
  constexpr const char* kNoMemory = "there is not enough memory for a batch or a plan of this size";
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const DataError& error) {
    PyObject* const kinds[] = {PyExc_ValueError, PyExc_IndexError, PyExc_OSError};
    // A path need not be UTF-8.
    const auto message = py::reinterpret_steal<py::object>(PyUnicode_DecodeFSDefault(error.what()));
    if (message) py::set_error(kinds[static_cast<int>(error.kind())], message);
  } catch (const std::bad_alloc&) {
    py::set_error(PyExc_MemoryError, kNoMemory);
  } catch (const std::length_error&) {
    py::set_error(PyExc_MemoryError, kNoMemory);
  }
}

void raise_current_exception() {
  try {
    translate_exception(std::current_exception());
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::exception& error) {
    py::set_error(PyExc_RuntimeError, error.what());
  }
}

}  // namespace batchloom
