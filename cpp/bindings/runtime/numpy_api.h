// The part of NumPy's C interface that we use. Its table keeps these places in every version, so
// the build needs no NumPy headers.
#pragma once

#include "bindings/bindings.h"

namespace batchloom {

struct NumpyApi {
  static constexpr int kWriteable = 0x0400;

  static NumpyApi load() {
    const bool old =
        py::module_::import("numpy").attr("__version__").cast<std::string>().starts_with("1.");
    const auto module =
        py::module_::import(old ? "numpy.core.multiarray" : "numpy._core.multiarray");
    void** table = py::capsule(module.attr("_ARRAY_API")).get_pointer<void*>();
    return {static_cast<PyTypeObject*>(table[2]),
            reinterpret_cast<decltype(new_from_descr)>(table[94]),
            reinterpret_cast<decltype(set_base_object)>(table[282])};
  }

  PyTypeObject* array_type;
  // Each of these takes over one reference: to the dtype, and to the base.
  PyObject* (*new_from_descr)(PyTypeObject*, PyObject* dtype, int rank, const Py_intptr_t* shape,
                              const Py_intptr_t* strides, void* data, int flags, PyObject* like);
  int (*set_base_object)(PyObject* array, PyObject* base);
};

}  // namespace batchloom
