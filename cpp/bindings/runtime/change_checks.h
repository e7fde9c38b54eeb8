#pragma once

#include "bindings/python/gil.h"
#include "bindings/runtime/batch_source.h"

namespace batchloom {

// Whether any `ChangeCheck` now reads something else, or can no longer be read at all.
inline bool has_changed(const py::tuple& checks) {
  for (const py::handle check : checks) {
    const auto field = [=](int place) { return PyTuple_GET_ITEM(check.ptr(), place); };
    try {
      const py::object found = call(field(0));
      if (found.ptr() == field(1)) continue;
      if (field(2) != Py_True || !found.equal(py::handle(field(1)))) return true;
    } catch (const py::error_already_set& error) {
      if (fails_batch(error, true)) return true;
      throw;
    }
  }
  return false;
}

}  // namespace batchloom
