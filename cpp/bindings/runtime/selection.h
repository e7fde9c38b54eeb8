#pragma once

#include "bindings/bindings.h"

namespace batchloom {

void bind_selection(py::module_& module);

}  // namespace batchloom
