// C++ exceptions as Python's.
#pragma once

#include <exception>

namespace batchloom {

// pybind11's translator for our own exceptions. It rethrows any other.
void translate_exception(std::exception_ptr thrown);

// Sets Python's error from the exception being handled, where pybind11 is not there to do it.
void raise_current_exception();

}  // namespace batchloom
