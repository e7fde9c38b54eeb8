// Functions that run for each small batch, where pybind11's dispatch would cost more than they do.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <tuple>

#include "bindings/python/errors.h"
#include "bindings/python/gil.h"

namespace batchloom {

// `function`, of so many handles, as one of Python's built-in functions. The garbage collector
// cannot see what it captures.
template <size_t kArguments, class Function>
py::object quick_function(const char* name, const char* signature, Function function) {
  const auto run = [](PyObject* self, PyObject* const* given, Py_ssize_t count) -> PyObject* {
    try {
      if (count != kArguments) throw py::type_error("the number of arguments is wrong");
      std::array<py::handle, kArguments> arguments;
      std::copy_n(given, kArguments, arguments.begin());
      const auto& own = *static_cast<const Function*>(PyCapsule_GetPointer(self, nullptr));
      return py::object(std::apply(own, arguments)).release().ptr();
    } catch (const std::exception&) {
      raise_current_exception();
      return nullptr;
    }
  };
  // Through the one type of function that any other may be cast to without a warning.
  const auto entry = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(+run));
  static PyMethodDef definition{name, entry, METH_FASTCALL, signature};
  auto kept = std::make_unique<Function>(std::move(function));
  const py::capsule self(kept.get(), [](void* own) { delete static_cast<Function*>(own); });
  static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): the capsule has it
  return steal_or_raise(PyCFunction_New(&definition, self.ptr()));
}

}  // namespace batchloom
