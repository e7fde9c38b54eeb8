// Reading Python's own types in place. A subclass may behave otherwise, and is declined.
#pragma once

#include "bindings/bindings.h"

namespace batchloom {

inline bool read_int(PyObject* object, int64_t& value) {
  if (!PyLong_CheckExact(object)) return false;
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0;
}

inline bool is_list_or_tuple(const py::handle& sequence) {
  return PyList_CheckExact(sequence.ptr()) || PyTuple_CheckExact(sequence.ptr());
}

}  // namespace batchloom
