// Reading Python's own types in place. A subclass may behave otherwise, and is declined.
#pragma once

#include <algorithm>

#include "bindings/bindings.h"

namespace batchloom {

inline bool read_int(PyObject* object, int64_t& value) {
  if (!PyLong_CheckExact(object)) return false;
  const auto* own = reinterpret_cast<const PyLongObject*>(object);
#if PY_VERSION_HEX >= 0x030C0000
  if (PyUnstable_Long_IsCompact(own)) {
    value = PyUnstable_Long_CompactValue(own);
    return true;
  }
#else
  if (Py_SIZE(object) == 1) {  // one digit, and positive
    value = own->ob_digit[0];
    return true;
  }
#endif
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0;
}

inline bool is_list_or_tuple(const py::handle& sequence) {
  return PyList_CheckExact(sequence.ptr()) || PyTuple_CheckExact(sequence.ptr());
}

// Of a list or a tuple.
inline std::span<PyObject* const> items_of(const py::handle& sequence) {
  PyObject* own = sequence.ptr();
  return {PySequence_Fast_ITEMS(own), static_cast<size_t>(PySequence_Fast_GET_SIZE(own))};
}

// Whether two lists, or two dicts, hold the very same objects in the same order.
inline bool have_same_items(const py::handle& one, const py::handle& other) {
  if (PyList_CheckExact(one.ptr()) && PyList_CheckExact(other.ptr())) {
    return std::ranges::equal(items_of(one), items_of(other));
  }
  if (!PyDict_CheckExact(one.ptr()) || !PyDict_CheckExact(other.ptr()) ||
      PyDict_GET_SIZE(one.ptr()) != PyDict_GET_SIZE(other.ptr())) {
    return false;
  }
  Py_ssize_t positions[2] = {};
  PyObject* keys[2] = {};
  PyObject* values[2] = {};
  while (PyDict_Next(one.ptr(), &positions[0], &keys[0], &values[0])) {
    PyDict_Next(other.ptr(), &positions[1], &keys[1], &values[1]);
    if (keys[0] != keys[1] || values[0] != values[1]) return false;
  }
  return true;
}

}  // namespace batchloom
