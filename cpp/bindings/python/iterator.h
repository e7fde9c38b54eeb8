#pragma once

#include "bindings/bindings.h"

namespace batchloom {

// Makes a bound class a Python iterator through `T::next(self)`, which returns null at the end. A
// raw slot saves pybind11's dispatch, and so has to check and translate for itself.
template <class T>
py::custom_type_setup as_iterator() {
  return py::custom_type_setup([](PyHeapTypeObject* type) {
    type->ht_type.tp_iter = PyObject_SelfIter;
    type->ht_type.tp_iternext = [](PyObject* self) -> PyObject* {
      try {
        const auto held = reinterpret_cast<py::detail::instance*>(self)->get_value_and_holder();
        if (!held.holder_constructed()) throw py::type_error("the iterator was never initialised");
        return held.value_ptr<T>()->next(self).release().ptr();
      } catch (py::error_already_set& error) {
        error.restore();
      } catch (const std::exception&) {
        py::detail::try_translate_exceptions();
      }
      return nullptr;
    };
  });
}

}  // namespace batchloom
