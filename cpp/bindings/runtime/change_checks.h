#pragma once

#include "bindings/python/gil.h"
#include "bindings/python/values.h"
#include "bindings/runtime/batch_source.h"

namespace batchloom {

// Whether any `ChangeCheck` now reads something else, or can no longer be read at all.
inline bool has_changed(const py::tuple& checks) {
  const int holds = parking([&] {
    for (PyObject* check : items_of(checks)) {
      const auto field = [=](int place) { return PyTuple_GET_ITEM(check, place); };
      PyObject* found = PyObject_CallNoArgs(field(0));
      if (!found) return -1;
      int same = found == field(1);
      if (!same && field(2) == Py_True) same = PyObject_RichCompareBool(found, field(1), Py_EQ);
      Py_DECREF(found);
      if (same != 1) return same;
    }
    return 1;
  });
  if (holds >= 0) return holds == 0;
  py::error_already_set error;
  if (fails_batch(error, true)) return true;
  throw std::move(error);
}

}  // namespace batchloom
